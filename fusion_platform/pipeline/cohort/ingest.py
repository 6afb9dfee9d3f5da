"""From a study's sources to its labels and verified files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from fusion_platform.core.items import Exclusion
from fusion_platform.core.progress import console
from fusion_platform.modalities.base import Modality
from fusion_platform.outcomes.base import find_outcome
from fusion_platform.sources.archives import unpack
from fusion_platform.sources.gdc.download import Download
from fusion_platform.sources.gdc.offer import GdcOffer
from fusion_platform.sources.gdc.parallel import fetch_all
from fusion_platform.sources.gdc.plan import Plan, make_plan
from fusion_platform.sources.identity.barcodes import id_key
from fusion_platform.sources.labels.labelled import Labels
from fusion_platform.sources.labels.reading import read_labels
from fusion_platform.sources.listing import Place, list_files
from fusion_platform.sources.source_files import Listing, SourceFile
from fusion_platform.store.digests import digests, stamp
from fusion_platform.store.objects import Store
from fusion_platform.study.schema import Study
from fusion_platform.study.source import GdcSpec


def poll(study: Study) -> None:
    """Ask the GDC what it offers now. Downloads nothing."""
    if study.gdc:
        GdcOffer(study).poll()


def labels(study: Study) -> Labels:
    read = partial(read_labels, most_labels=find_outcome(study.labels.outcome).most_labels)
    if not study.labels.gdc_data:
        return read(study.labels, study.evaluation.subset)
    assert study.gdc
    offer = GdcOffer(study)
    mafs = _with_client_copies(study, offer.maf_listing())
    make_plan(study.gdc, _downloads(mafs.files)).insist()
    mafs = _fetched(None, mafs)
    # All cases are read, since a trial may lack a site or a value that the study names.
    found = read(study.labels, study.evaluation.subset, offer.all_cases(), mafs.files)
    beyond = set(map(id_key, offer.beyond_trial))
    rows = [row for row in found.rows if id_key(row.patient_id) not in beyond]
    unlabelled = [exclusion for exclusion in found.left_out if id_key(exclusion.item) not in beyond]
    return replace(found, rows=rows, left_out=offer.cases_left_out() + mafs.left_out + unlabelled)


def mafs_missing(study: Study) -> int:
    """How many files `labels` would download."""
    return sum(not (download.is_here() or download.verdict.exists()) for download in _downloads(_mafs(study)))


def manifest(modality: Modality, study: Study) -> Listing:
    """The files that the modality's source offers."""
    store = modality.store

    def unpacked(archive: Path) -> Path:
        return unpack(archive, store.path("carts", digests(store, [archive])[0], ""))

    if modality.spec.gdc:
        return GdcOffer(study).listing(modality.name)
    return list_files(modality.name, Place.of(modality.spec), modality.suffixes, unpacked)


def plan(study: Study, modalities: Mapping[str, Modality], listings: Mapping[str, Listing]) -> Plan | None:
    """What a run would download. gdc-client's copies are taken on trust here; a run checks them."""
    if not study.gdc:
        return None
    files = {name: [_client_copy(study, file) or file for file in got.files] for name, got in listings.items()}
    return _plan(study.gdc, modalities, files, _mafs(study))


def files(
    study: Study,
    modalities: Mapping[str, Modality],
    listings: Mapping[str, Listing],
    before_downloading: Callable[[], None],
) -> dict[str, Listing]:
    """Every file checked and on disk, but for remote slides, which are fetched as they are encoded."""
    store = Store.open()
    found = {
        name: _with_client_copies(study, listing) if modalities[name].spec.gdc else verify(name, listing, store)
        for name, listing in listings.items()
    }
    if study.gdc:
        needed = _plan(study.gdc, modalities, {name: listing.files for name, listing in found.items()}, [])
        if needed.files:
            before_downloading()
        needed.insist()
        if needed.hours:
            console.print(str(needed))
    return {name: got if modalities[name].streams else _fetched(name, got) for name, got in found.items()}


def verify(name: str, listing: Listing, store: Store) -> Listing:
    """The files with their measured checksums, less any that contradict their manifest."""
    files, left_out = [], list(listing.left_out)
    for file, measured in zip(listing.files, _measured(store, listing.files), strict=True):
        if file.md5 in (None, measured.md5):
            files.append(measured)
        else:
            left_out.append(Exclusion(name, file.name, "its MD5 differs from the manifest's; download it again"))
    return Listing(files, left_out)


def _measured(store: Store, files: list[SourceFile]) -> list[SourceFile]:
    # Stamped first, so that a change at any later moment shows.
    stamped = [replace(file, stamp=tuple(stamp(file.path))) for file in files]
    sums = digests(store, [file.path for file in files])
    return [replace(file, md5=md5) for file, md5 in zip(stamped, sums, strict=True)]


def _mafs(study: Study) -> list[SourceFile]:
    listed = GdcOffer(study).maf_listing().files if study.gdc else []
    return [_client_copy(study, file) or file for file in listed]


def _plan(
    spec: GdcSpec, modalities: Mapping[str, Modality], files: Mapping[str, list[SourceFile]], mafs: list[SourceFile]
) -> Plan:
    again: list[SourceFile] = []
    first, stored = mafs, 0
    for name, modality in modalities.items():
        if modality.spec.gdc:
            reread, size = modality.training_needs(files[name])
            first, again, stored = first + modality.unfinished(files[name]), again + reread, stored + size
    return make_plan(spec, _downloads(first), _downloads(again), stored)


def _downloads(files: list[SourceFile]) -> list[Download]:
    return [file.remote for file in files if file.remote]


def _client_copy(study: Study, file: SourceFile) -> SourceFile | None:
    if not (study.gdc and study.gdc.client_folder and file.remote):
        return None
    path = study.gdc.client_folder / file.remote.file_id / file.remote.name
    return replace(file, path=path, remote=None) if path.is_file() and path.stat().st_size == file.size else None


def _with_client_copies(study: Study, listing: Listing) -> Listing:
    """A sound copy becomes one of the user's own files, which nothing deletes."""
    copies = {file: copy for file in listing.files if (copy := _client_copy(study, file))}
    measured = zip(copies, _measured(Store.open(), list(copies.values())), strict=True)
    sound = {file: copy for file, copy in measured if copy.md5 == file.md5}
    return Listing([sound.get(file, file) for file in listing.files], listing.left_out)


def _fetched(name: str | None, listing: Listing) -> Listing:
    faults = fetch_all(_downloads(listing.files), f"Downloading {name or 'mutations'}")
    refused = [Exclusion(name, file.name, faults[file.remote]) for file in listing.files if file.remote in faults]
    arrived = [replace(file, remote=None) for file in listing.files if file.remote not in faults]
    return Listing(arrived, listing.left_out + refused)
