"""What the GDC offers a study, over HTTP."""

import json
import os
import random
import time
from collections import Counter

import pytest
import stamina

from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.sources.gdc.client import Client
from fusion_platform.sources.gdc.offer import GdcOffer
from fusion_platform.sources.gdc.queries import CASES, FILE_FILTERS, Query
from fusion_platform.study.loading import load_study
from fusion_platform.study.source import GDC_API
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.gdc_data import DIAGNOSTIC, FROZEN, MAF, STAR, add, add_real_lung, study_file

SLIDES = '[modalities.slide]\nkind = "slides"\ngdc = "frozen_slides"\n'


def aliquot(number, code="01"):
    return f"TCGA-AA-{number:04d}-{code}A-11R-A001-07"


@pytest.fixture
def ids(gdc):
    projects = ("TCGA-LUAD", "TCGA-LUSC")
    return [add(gdc, STAR, aliquot(number), b"%d" % number, project=projects[number % 2]) for number in range(12)]


@pytest.fixture
def offer(tmp_path):
    def polled(*arguments, **options):
        found = GdcOffer(load_study(study_file(tmp_path, *arguments, **options)).study)
        found.poll()
        return found

    return polled


def listed(offer, name="rna"):
    return sorted(file.source_id for file in offer.listing(name).files)


def reasons(listing):
    return {exclusion.item[:16]: exclusion.reason for exclusion in listing.left_out}


def test_lists_the_projects_files_of_the_kind_over_pages_and_downloads_nothing(gdc, ids, offer):
    add(gdc, STAR, aliquot(50), b"other project", project="TCGA-BRCA")
    add(gdc, FROZEN, "TCGA-AA-0001-01A-01-TS1", b"other kind")
    gdc.page_cap = 5
    assert listed(offer()) == [aliquot(number) for number in range(12)]
    assert Counter(request.target for request in gdc.requests) == {"cases": 3, "files": 3}


@pytest.mark.parametrize("fault", [500, 502, 503, 429, "cut", "html", "empty page", "repeat page"])
def test_a_passing_fault_on_a_later_page_loses_no_file(gdc, ids, offer, fault):
    gdc.page_cap = 4
    gdc.faults["files"] = [None, fault]
    assert listed(offer()) == [aliquot(number) for number in range(12)]


@pytest.mark.parametrize("fault", [503, "empty page", "repeat page"])
def test_a_lasting_fault_is_not_taken_for_withdrawn_files(gdc, ids, offer, fault, capsys):
    gdc.page_cap = 4
    gdc.always["files"] = fault
    with pytest.raises(SourceDown, match="Try again later"):
        offer()
    del gdc.always["files"]
    before = offer().state()
    gdc.always["files"] = fault
    assert offer().state() == before
    assert "Going on with the files that it listed last" in capsys.readouterr().err


def test_waits_as_long_as_the_server_asks(gdc, ids, offer, capsys):
    gdc.faults["files"] = [429]
    start = time.monotonic()
    with stamina.set_testing(False):
        offer()
    assert time.monotonic() - start >= 1
    assert "HTTP 429" in capsys.readouterr().err


def test_an_unknown_field_is_an_error(gdc, ids, offer):
    gdc.known["files"].remove("md5sum")
    with pytest.raises(FusionError, match=r"unrecognized values: \[md5sum\]"):
        offer()


def test_a_refusal_is_not_retried(gdc, ids, offer):
    gdc.always["cases"] = 400
    with pytest.raises(FusionError, match="HTTP 400"):
        offer()
    assert len(gdc.requests) == 1


def test_names_a_project_or_a_kind_that_is_not_there(gdc, offer):
    add(gdc, STAR, aliquot(0), b"0")
    with pytest.raises(FusionError, match="no cases in TCGA-LUSC"):
        offer()
    add(gdc, STAR, aliquot(1), b"1", project="TCGA-LUSC")
    with pytest.raises(FusionError, match="no frozen_slides files"):
        offer(modalities=SLIDES)


def test_honours_redactions_and_do_not_use_flags(gdc, ids, offer):
    flagged = {"classification": "CenterNotification", "category": "Item flagged DNU", "status": "Approved"}
    redacted = {"classification": "Redaction", "category": "Genotype mismatch", "status": "Approved"}
    harmless = {"classification": "Notification", "category": "Prior malignancy", "status": "Approved"}
    for file_id, annotation in zip(
        ids, [flagged, redacted, redacted | {"status": "Rescinded"}, harmless], strict=False
    ):
        gdc.records["files"][file_id]["annotations"] = [annotation]
    gdc.records["cases"]["TCGA-AA-0004"]["annotations"] = [redacted | {"entity_type": "case"}]
    gdc.records["cases"]["TCGA-AA-0005"]["annotations"] = [flagged | {"entity_type": "aliquot"}]
    found = offer()
    assert reasons(found.listing("rna")) == {
        "TCGA-AA-0000-01A": "flagged do-not-use by the GDC",
        "TCGA-AA-0001-01A": "redacted by the GDC (Genotype mismatch)",
        "TCGA-AA-0004-01A": "redacted by the GDC (Genotype mismatch)",
    }
    labels = ingest.labels(found.study)
    assert "TCGA-AA-0004" not in {row.patient_id for row in labels.rows}
    assert [exclusion.item for exclusion in labels.left_out] == ["TCGA-AA-0004"]


def test_of_two_images_of_one_slide_the_larger_is_used(gdc, ids, offer):
    slide = "TCGA-AA-0001-01A-01-TS1"
    add(gdc, FROZEN, slide, b"part", name=f"{slide}.b.svs")
    add(gdc, FROZEN, slide, b"the whole", name=f"{slide}.a.svs")
    add(gdc, FROZEN, "TCGA-AA-0001-01A-01-BS1", b"another")
    add(gdc, DIAGNOSTIC, "TCGA-AA-0001-01Z-00-DX1", b"not frozen")
    listing = offer(modalities=SLIDES).listing("slide")
    assert [file.size for file in listing.files] == [7, 9]
    assert [exclusion.item for exclusion in listing.left_out] == [f"{slide}.b.svs"]
    assert listed(offer(modalities=SLIDES + 'pattern = "*-bs*"'), "slide") == ["TCGA-AA-0001-01A-01-BS1"]


def test_sample_types_narrow_the_files(gdc, ids, offer):
    add(gdc, STAR, aliquot(0, "11"), b"normal")
    assert listed(offer('sample_types = "solid tissue normal"')) == [aliquot(0, "11")]
    with pytest.raises(FusionError, match="sample_types: Lungs"):
        offer('sample_types = ["Lungs"]')


def test_outside_tcga_the_samples_record_gives_its_id_and_type(gdc, ids, offer):
    tumour = {"submitter_id": "C3L-00913-01", "tissue_type": "Tumor", "tumor_descriptor": "Primary"}
    normal = {"submitter_id": "C3L-00913-06", "tissue_type": "Normal", "sample_type": "Solid Tissue Normal"}
    for name, samples in {"t.tsv": [tumour], "n.tsv": [normal], "mixed.tsv": [tumour, normal]}.items():
        case = {"submitter_id": "C3L-00913", "project": {"project_id": "TCGA-LUAD"}, "samples": samples}
        entities = [{"entity_submitter_id": "CPT0053040004"}]
        gdc.add_file(STAR | {"file_name": name, "cases": [case], "associated_entities": entities}, name.encode())
    listing = offer().listing("rna")
    found = {file.source_id: file.sample_type for file in listing.files if file.patient_id == "C3L-00913"}
    assert found == {"C3L-00913-01": "01", "C3L-00913-06": "11"}
    assert list(reasons(listing)) == ["mixed.tsv"]


def test_a_trial_draws_from_every_project_and_includes_normals(gdc, ids, offer):
    add(gdc, STAR, aliquot(0, "11"), b"normal")
    gdc.add_case({"submitter_id": "TCGA-AA-9999", "project": {"project_id": "TCGA-LUAD"}})  # has no files
    trial = offer("max_patients = 5")
    files = trial.listing("rna").files
    assert {file.patient_id for file in files} == {case["submitter_id"] for case in trial.cases()}
    assert Counter((file.project, file.sample_type) for file in files) == {
        ("TCGA-LUAD", "01"): 3,
        ("TCGA-LUSC", "01"): 2,
        ("TCGA-LUAD", "11"): 1,
    }
    assert len(trial.cases_left_out()) == 8
    assert set(listed(trial)) < set(listed(offer("max_patients = 8")))


def test_the_fingerprint_follows_what_the_study_uses_and_nothing_else(gdc, ids, offer):
    def fingerprint():
        return freshness.fingerprint(offer().study)

    first = fingerprint()
    add(gdc, FROZEN, "TCGA-AA-0001-01A-01-TS1", b"a kind that it does not use")
    for case in gdc.records["cases"].values():
        case["tissue_source_site"]["updated_datetime"] = "2031-01-01"
    assert fingerprint() == first
    new = add(gdc, STAR, aliquot(1).replace("A001", "A002"), b"new")
    assert fingerprint() != first
    del gdc.records["files"][new]
    assert fingerprint() == first
    gdc.records["files"][ids[0]]["md5sum"] = "0" * 32
    replaced = fingerprint()
    gdc.records["cases"]["TCGA-AA-0001"]["demographic"] = {"vital_status": "Dead"}
    assert len({first, replaced, fingerprint()}) == 3


def test_reindexing_in_another_order_changes_nothing(gdc, ids, offer):
    diagnoses = gdc.records["cases"]["TCGA-AA-0001"]["diagnoses"] = [{"tumor_grade": f"G{n}"} for n in range(4)]
    before = offer().state()
    random.Random(0).shuffle(diagnoses)
    assert offer().state() == before


def test_a_maf_stands_for_its_tumour_and_no_maf_is_not_wild_type(gdc, ids, tmp_path):
    header = "Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\tHGVSp_Short\n"
    for number, rows in enumerate([f"BRAF\tMissense_Mutation\t{aliquot(0)}\tp.V600E\n", ""]):
        normal = [aliquot(number, "10")]
        add(gdc, MAF, aliquot(number), (header + rows).encode(), f"{number}.maf", paired_with=normal)
    path = study_file(tmp_path)
    path.write_text(path.read_text().replace('"project"\nnormal = "normal"', '"mutation"\ngene = "BRAF"'))
    study = load_study(path).study
    assert ingest.mafs_missing(study) == 2
    labels = ingest.labels(study)
    assert {row.patient_id: row.label for row in labels.rows} == {"TCGA-AA-0000": "mutant", "TCGA-AA-0001": "wild-type"}
    assert len(labels.left_out) == 10
    assert ingest.mafs_missing(study) == 0


def test_clinical_data_is_a_file_of_case_records(gdc, ids, offer):
    gdc.records["cases"]["TCGA-AA-0001"]["demographic"] = {"sex_at_birth": "female"}
    [file] = offer(modalities='[modalities.c]\nkind = "clinical"\ngdc = "clinical"').listing("c").files
    cases = {case["submitter_id"]: case for case in json.loads(file.path.read_bytes())}
    assert len(cases) == 12
    assert cases["TCGA-AA-0001"]["demographic"] == {"sex_at_birth": "female"}
    assert cases["TCGA-AA-0001"]["tissue_source_site"]["name"] == "Synthetic hospital AA"


def test_real_lung_records(gdc, reference, offer):
    add_real_lung(gdc, reference)
    found = offer(modalities=SLIDES + '[modalities.mirna]\nkind = "expression"\ngdc = "mirna"')
    mirna, slides = found.listing("mirna"), found.listing("slide")
    assert len(mirna.files) == 1090  # the cart's stray mesothelioma is in neither project
    assert Counter(file.sample_type for file in mirna.files) == {"01": 997, "02": 2, "11": 91}
    assert len(slides.files) > 2000
    assert all(file.name.startswith(file.source_id) for file in slides.files)
    assert not mirna.left_out + slides.left_out  # hundreds are annotated, none as unusable
    assert {row.label for row in ingest.labels(found.study).rows} == {"LUAD", "LUSC", "normal"}
    with mirna.files[0].on_disk() as path:
        assert path.read_text().startswith("miRNA_ID")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('[gdc]\nprojects = ["TCGA-LUAD", "TCGA-LUSC"]', "", r"(?s)labels: give the `path`.*rna comes from the GDC"),
        ('gdc = "star_counts"', 'gdc = "frozen_slides"', "give one of star_counts, mirna"),
        ('gdc = "star_counts"', 'gdc = "star_counts"\npath = "."', "takes the place of `path`"),
        ('gdc = "star_counts"', "", "needs a `path`, or `gdc`"),
        ("[gdc]", "[gdc]\nmax_patients = 0", "gdc.max_patients"),
    ],
)
def test_a_faulty_source_is_named(tmp_path, old, new, message):
    path = study_file(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(FusionError, match=message):
        load_study(path)


@pytest.mark.skipif(os.environ.get("FUSION_TEST_LIVE_GDC") != "1", reason="set FUSION_TEST_LIVE_GDC=1 to call the GDC")
def test_the_live_service(home, tmp_path, monkeypatch):
    """Every query is still understood and a download verifies. It fetches one 50 kB file."""
    monkeypatch.setenv("FUSION_GDC_API", GDC_API)
    for data in (CASES, *(data for data in FILE_FILTERS if "epic" not in data)):  # TCGA has no EPIC arrays
        assert Query(Client(GDC_API), ["TCGA-LUAD"], data).records()
    study = load_study(study_file(tmp_path, modalities='[modalities.m]\nkind = "expression"\ngdc = "mirna"')).study
    assert {row.label for row in ingest.labels(study).rows} == {"LUAD", "LUSC", "normal"}
    with GdcOffer(study).listing("m").files[0].on_disk() as path:
        assert path.read_text().startswith("miRNA_ID")
