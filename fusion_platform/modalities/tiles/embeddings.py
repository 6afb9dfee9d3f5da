"""Tile embeddings that another tool made."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import pyarrow.parquet as pq

from fusion_platform.core.errors import FusionError
from fusion_platform.core.grouping import lists_by_key
from fusion_platform.core.items import Exclusion
from fusion_platform.core.keys import key_of
from fusion_platform.execution import in_threads
from fusion_platform.modalities.data import FeatureSet, item_of
from fusion_platform.modalities.tiles.details import TileDetails, slide_id
from fusion_platform.modalities.tiles.modality import BagModality
from fusion_platform.slides.formats import SLIDE_SUFFIXES, slides_among
from fusion_platform.sources.bags import BAG_SUFFIXES, read_bag
from fusion_platform.sources.listing import sort_out, walk
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.bags import write_bag
from fusion_platform.study.kinds.tiles import EmbeddingsSpec

READER_VERSION = 3
MAJORITY = 2 / 3
"""With more than this share of the files from one encoder, the others are strays. With less, the user must choose."""


class Embeddings(BagModality):
    suffixes = BAG_SUFFIXES
    spec: EmbeddingsSpec

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        results = dict(zip(files, in_threads(self._import, files, f"Importing {self.name}"), strict=True))
        faults = {file: why for file, why in results.items() if isinstance(why, str)}
        paths = {file: path for file, path in results.items() if isinstance(path, Path)}
        facts = {file: pq.read_metadata(path).metadata for file, path in paths.items()}

        def usable() -> list[SourceFile]:
            return [file for file in files if file not in faults]

        faults |= self._strays({file: f"{int(facts[file][b'dimensions'])} dimensions" for file in usable()})
        named = {file: name for file in usable() if (name := facts[file][b"encoder"].decode())}
        faults |= self._strays({file: f"the encoder {name}" for file, name in named.items()})
        faults |= self._repeats(usable())

        kept = usable()
        bags = {file.name: paths[file] for file in kept}
        return FeatureSet(
            key=key_of({name: path.stem for name, path in bags.items()}),
            items=[item_of(file) for file in kept],
            dimensions=int(facts[kept[0]][b"dimensions"]) if kept else 0,
            outputs=list(bags.values()),
            left_out=[Exclusion(self.name, file.name, why) for file, why in faults.items()],
            details=TileDetails(
                bags,
                next((named[file] for file in kept if file in named), None),
                frozenset(file.name for file in kept if facts[file][b"placed"] == b"False"),
            ),
        )

    def scans(self) -> dict[str, Path]:
        """Two slides of one name are both left out, since a heatmap on the wrong one would mislead."""
        if not (folder := self.spec.slides):
            return {}
        slides = slides_among(sort_out(folder, walk(folder), SLIDE_SUFFIXES)[0])
        named = lists_by_key((slide_id(path.name).casefold(), path) for path in slides)
        return {name: paths[0] for name, paths in named.items() if len(paths) == 1}

    def _import(self, file: SourceFile) -> Path | str:
        """The stored bag, or why there is none."""

        def write(temporary: Path) -> None:
            bag = read_bag(file.path)
            file.check_unchanged()
            metadata = {"dimensions": str(bag.features.shape[1]), "encoder": bag.encoder or ""}
            metadata["placed"] = str(bag.coords is not None)
            metadata["origin"] = " ".join(map(str, bag.origin))
            if bag.in_microns and bag.coords is not None:
                microns = {"x_um": bag.coords[:, 0], "y_um": bag.coords[:, 1], "size_um": bag.size}
                write_bag(temporary, bag.features, None, microns, metadata)
            else:
                write_bag(temporary, bag.features, bag.coords, {"size": bag.size}, metadata)

        try:
            return self.store.ensure(self.store.path("bags", key_of("embeddings", READER_VERSION, file.md5)), write)
        except FusionError as error:
            return str(error)

    def _strays(self, traits: Mapping[SourceFile, str]) -> dict[SourceFile, str]:
        """The files that differ from most in something that tells encoders apart."""
        if not traits:
            return {}
        usual, count = Counter(traits.values()).most_common(1)[0]
        strays = {file: trait for file, trait in traits.items() if trait != usual}
        if count <= MAJORITY * len(traits):
            one = next(file for file in traits if file not in strays)
            other = next(iter(strays))
            raise FusionError(
                f"modalities.{self.name} mixes encoders: {count} of {len(traits)} files have {usual}, as {one.name} "
                f"does, but {other.name} has {strays[other]}. Point `path` at one encoder's folder."
            )
        return {file: f"from another encoder: it has {trait}, and most have {usual}" for file, trait in strays.items()}

    def _repeats(self, files: list[SourceFile]) -> dict[SourceFile, str]:
        """The files that repeat a slide, as CLAM's `pt_files` repeat its `h5_files`."""
        by_slide = defaultdict(list)
        for file in sorted(files, key=lambda file: BAG_SUFFIXES.index(file.path.suffix.lower())):
            by_slide[file.source_id, slide_id(file.name)].append(file)
        repeats = {}
        for first, *others in by_slide.values():
            for file in others:
                if file.path.suffix == first.path.suffix and file.md5 != first.md5:
                    raise FusionError(
                        f"modalities.{self.name}: {first.name} and {file.name} are different embeddings of one slide. "
                        "Point `path` at one encoder's folder, or give each slide its own file name."
                    )
                repeats[file] = f"the same slide as {first.name}, which is used"
        return repeats
