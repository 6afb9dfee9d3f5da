import hashlib
import io
import json
import shutil
import tarfile
import zipfile

import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.sources.archives import unpack
from fusion_platform.sources.identity.barcodes import parse_barcode
from fusion_platform.sources.identity.sheets import read_sheets, sheets_in
from fusion_platform.study.loading import load_study
from fusion_platform_tests.support.saving import as_text, write

NAME = "mirnas.quantification.txt"  # the same for every file, as in carts before 2018
STUDY = 'cancer_type = "cart"\n[labels]\npath = "labels.csv"\n[modalities.mirna]\nkind = "expression"\npath = "{}"\n'


def make_cart(folder, description):
    """Eight patients; the seventh's file is damaged and the eighth's absent."""
    records = []
    for number in range(8):
        text = f"miRNA_ID\tread_count\nmir-1\t{100 + number}\n"
        records.append((f"id{number}", f"TCGA-AA-000{number}-01A", hashlib.md5(text.encode()).hexdigest()))
        if number < 7:
            write(folder / "cart" / f"id{number}" / NAME, text + "\n" * (number == 6))
    manifest = [("id", "filename", "md5"), *((i, f"{i}/{NAME}", md5) for i, _, md5 in records)]
    write(folder / "cart" / "MANIFEST.txt", as_text(manifest, "\t"))
    write(folder / "labels.csv", as_text([("sample_id", "label"), *((s, int(s[11]) % 2) for _, s, _ in records)]))
    if description == "sheet":
        rows = [("File ID", "File Name", "Sample ID"), *((i, NAME, sample) for i, sample, _ in records)]
        return write(folder / "gdc_sample_sheet.2025-01-01.tsv", as_text(rows, "\t"))
    metadata = [
        {"file_id": i, "file_name": NAME, "associated_entities": [{"entity_submitter_id": f"{sample}-11H-A000-13"}]}
        for i, sample, _ in records
    ]
    return write(folder / "metadata.cart.2025-01-01.json", json.dumps(metadata))


@pytest.mark.parametrize("description", ["sheet", "metadata"])
@pytest.mark.parametrize("packing", [None, "gztar", "zip"])
def test_a_cart_gives_the_same_cohort_however_it_comes(home, tmp_path, description, packing):
    sheet = make_cart(tmp_path, description)
    if packing:
        path = shutil.make_archive(tmp_path / "download", packing, tmp_path / "cart")
    else:
        path = shutil.move(sheet, tmp_path / "cart").removesuffix(sheet.name)
    run = StudyRun(load_study(write(tmp_path / "study.toml", STUDY.format(path))))
    values = run.modalities["mirna"].load(run.features("mirna"), run.cohort.samples("mirna"))
    assert dict(zip(run.cohort.table["sample_id"], values[:, 0], strict=True)) == {
        f"TCGA-AA-000{number}-01A": 100 + number for number in range(6)
    }
    reasons = {exclusion.item: exclusion.reason for exclusion in run.exclusions}
    assert "MD5 differs" in reasons[f"id6/{NAME}"]
    assert "not on disk" in reasons[f"id7/{NAME}"]


def test_a_labs_sheet_finds_files_whatever_their_case_folder_or_ending(tmp_path):
    text = "File;Sample ID\nH21-0345\xa0A2;007\nD:\\scans\\b.SVS;S2\nrun1/counts.txt;S3\nrun2/counts.txt;S4\n"
    sheets = read_sheets([write(tmp_path / "sheet.csv", text)])
    names = ["2021/h21-0345 a2.ndpi", "b.svs", "out/run2/counts.txt", "c.svs"]
    assert [sheets.facts_for(name).get("source_id") for name in names] == ["007", "S2", "S4", None]


def test_a_sheet_may_not_give_one_file_to_two_samples(tmp_path):
    with pytest.raises(FusionError, match=r"gives a\.svs to both S1 and S2"):
        read_sheets([write(tmp_path / "sheet.csv", "file,sample_id\na.svs,S1\na.svs,S2\n")])


@pytest.mark.parametrize(("cart", "count"), [("cart_2020", 149), ("cart_2025", 450), ("slides_2024", None)])
def test_real_sheets_of_every_vintage_agree_with_their_barcodes(reference, cart, count):
    sheets = read_sheets(sheets_in(reference / "gdc" / cart))
    described = [facts for facts in sheets.values() if "sample_type" in facts]
    assert len(described) == (count or len(sheets))
    for facts in described:
        barcode = parse_barcode(facts["source_id"])
        assert (barcode.patient, barcode.sample_type) == (facts["patient_id"], facts["sample_type"])


def make_archive(path, name, content):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
        return path
    member = tarfile.TarInfo(name)
    member.size = len(content)
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize("archive", ["cart.zip", "cart.tar.gz"])
@pytest.mark.parametrize(
    ("name", "size", "kept", "message"),
    [
        ("../a.txt", 9, None, "lies outside"),
        ("a.txt", 33 * 2**20, None, "100 times"),
        ("a.txt", 9, 40, "Cannot unpack"),
    ],
)
def test_an_unsound_archive_leaves_nothing_behind(tmp_path, archive, name, size, kept, message):
    path = make_archive(tmp_path / archive, name, bytes(size))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(FusionError, match=message):
        unpack(path, tmp_path / "carts" / "one")
    assert not list((tmp_path / "carts").iterdir())


def test_a_zip_whose_member_ends_early_is_refused_in_words(tmp_path):
    archive = tmp_path / "cart.zip"
    with zipfile.ZipFile(archive, "w") as opened:
        opened.writestr("a.tsv", "G1\t1\n")
        opened.filelist[0].compress_size = opened.filelist[0].file_size = 10_000
    with pytest.raises(FusionError, match=r"Cannot unpack .*cart\.zip: \w"):
        unpack(archive, tmp_path / "files")
