"""`fusion init --from`, on synthetic folders as labs keep them, and on the lung reference files."""

import gzip
import tarfile
import tomllib

import anndata
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fusion_platform.api.frames import write_anndata
from fusion_platform.core.errors import FusionError
from fusion_platform.demo.cohort import generate
from fusion_platform.pipeline.preview import Preview
from fusion_platform.study.loading import load_study, record
from fusion_platform.workflows.drafting import glimpses
from fusion_platform_tests.support.formats import geo_rows, write_rows
from fusion_platform_tests.support.running import invoke

IDS = [f"S{number:02d}" for number in range(24)]
CLASSES = ["ductal", "lobular"] * 12
RANDOM = np.random.default_rng(0)
COUNTS = pd.DataFrame(RANDOM.negative_binomial(3, 0.01, (80, 24)), [f"ENSG{n:011d}" for n in range(80)], IDS)


class Lab:
    def __init__(self, folder):
        self.folder = folder

    def file(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def table(self, name, **columns):
        frame = pd.DataFrame(columns)
        frame.to_csv(self.file(name), index=False)

    def labels(self):
        self.table("labels.csv", sample_id=IDS, label=CLASSES)

    def draft(self):
        """The study file's settings. Its text and its questions are kept too."""
        self.path = self.folder.with_name("draft.toml")
        self.path.unlink(missing_ok=True)
        invoke("init", "--from", self.folder, "--out", self.path)
        self.text = self.path.read_text(encoding="utf-8").replace("\n#   ", " ")
        self.questions = "\n".join(line for line in self.text.split("\n") if line.startswith("# QUESTION:"))
        return tomllib.loads(self.text)

    def samples(self):
        """By modality, the samples that a run of the draft would train on."""
        preview = Preview(load_study(self.path))
        assert preview.splits
        return {name: len(members) for name, members in preview.cohort.members.items()}


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "My Lab").mkdir()
    return Lab(tmp_path / "My Lab")


def test_a_clear_folder_raises_no_question(lab):
    lab.labels()
    COUNTS.to_csv(lab.file("data/counts.tsv"), sep="\t")
    lab.table("folds.csv", sample_id=IDS, fold=[1, 1, 2, 2] * 6)
    assert lab.draft() == {
        "cancer_type": "my-lab",
        "labels": {"path": "My Lab/labels.csv", "column": "label"},
        "modalities": {
            "counts": {
                "kind": "expression",
                "path": "My Lab/data/counts.tsv",
                "units": "counts",
                "samples_in": "columns",
            }
        },
        "evaluation": {"folds": "My Lab/folds.csv"},
    }
    assert (lab.questions, lab.samples()) == ("", {"counts": 24})


def test_splits_are_folds_and_never_variables(lab):
    lab.labels()
    COUNTS.to_csv(lab.file("counts.csv"))
    lab.table("sets.csv", sample_id=IDS, split=["train", "train", "test"] * 8)
    for number, (train, held_out) in enumerate([(IDS[:12], IDS[12:]), (IDS[12:], IDS[:12])]):
        lab.table(f"splits/splits_{number}.csv", train=train, val=held_out)
        in_train = np.isin(IDS, train)
        lab.table(f"splits/splits_{number}_bool.csv", id=IDS, train=in_train, val=~in_train)
    assert lab.draft()["evaluation"] == {"folds": "My Lab/splits"}
    assert lab.samples() == {"counts": 24}


def test_each_matrix_gets_its_kind_and_units(lab):
    lab.labels()
    normal = pd.DataFrame(RANDOM.normal(size=(24, 30)), IDS)
    np.log2(COUNTS[:12] + 1).T.to_csv(lab.file("panel.csv"))
    pd.DataFrame(RANDOM.random((30, 24)), [f"cg{n:08d}" for n in range(30)], IDS).to_csv(lab.file("epic.csv.gz"))
    normal.add_prefix("texture_").rename_axis("sample_id").to_parquet(lab.file("ct.parquet"))
    normal.add_prefix("PC").to_csv(lab.file("components.csv"))
    normal.set_axis([f"hsa-mir-{n}" for n in range(30)], axis=1).T.to_csv(lab.file("small.txt"), sep="\t")
    found = {name: (one["kind"], one.get("units")) for name, one in lab.draft()["modalities"].items()}
    assert found == {
        "panel": ("expression", "log2"),
        "epic": ("methylation", None),
        "ct": ("table", None),
        "components": ("table", None),
        "small": ("expression", "zscore"),
    }
    assert "Some values are negative" in lab.questions
    assert lab.samples() == dict.fromkeys(found, 24)


def test_unusual_headings_are_found_by_their_ids_and_asked_about(lab):
    names = [f"Zebedee {letter}son" for letter in "abcdefghijklmnopqrstuvwx"]
    lab.table("cohort.csv", Name=names, Code=IDS, Smoker=["y", "y", "n"] * 8, Histology=CLASSES, Age=range(40, 64))
    COUNTS.to_csv(lab.file("counts.csv"))
    assert lab.draft()["labels"] == {"path": "My Lab/cohort.csv", "sample_column": "Code", "column": "Histology"}
    assert "It could also be the column 'Smoker'" in lab.questions
    assert '# columns = ["Smoker", "Age"]' in lab.text
    assert "Zebedee" not in lab.text
    assert lab.samples() == {"counts": 24}


def test_survival_and_a_clinical_table(lab):
    times = RANDOM.integers(30, 3000, 24)
    lab.table("outcomes.csv", patient_id=IDS, follow_up=times, died=[1, 0, 1] * 8)
    lab.table("clinical.csv", patient_id=IDS, age=RANDOM.integers(40, 80, 24), dob=["1950-02-03"] * 24)
    draft = lab.draft()
    assert draft["labels"] == {
        "path": "My Lab/outcomes.csv",
        **{"outcome": "survival", "time_column": "follow_up", "event_column": "died", "time_unit": "days"},
    }
    assert draft["modalities"]["clinical"]["columns"] == ["age"]
    assert "Are the times in" in lab.questions
    assert lab.samples() == {"clinical": 24}


def test_one_table_may_hold_everything(lab):
    lab.table("all.csv", id=IDS, diagnosis=CLASSES, radius=RANDOM.random(24), texture=RANDOM.random(24))
    assert lab.draft()["modalities"]["all"]["columns"] == ["radius", "texture"]
    assert lab.samples() == {"all": 24}
    table = np.log2(COUNTS + 1).T.assign(os_days=RANDOM.integers(30, 3000, 24), os_event=[1, 0, 1] * 8)
    table.to_csv(lab.file("all.csv"), index_label="sample_id")
    draft = lab.draft()
    assert (draft["labels"]["time_column"], draft["modalities"]["all"]["units"]) == ("os_days", "log2")
    assert lab.samples() == {"all": 24}


def test_files_by_sample_beside_the_labels_and_through_a_sheet(lab):
    lab.labels()
    for number, name in enumerate(IDS):
        COUNTS[name].to_csv(lab.file(f"{name}.counts.txt"), sep="\t", header=False)
        for encoder in ("uni", "resnet"):
            np.save(lab.file(f"features/{encoder}/{CLASSES[number]}/scan{number}.npy"), RANDOM.normal(size=(3, 4)))
    lab.draft()
    assert "Whose data is this? Its ids (scan0" in lab.questions
    assert lab.samples() == {"expression": 24}
    lab.table("scans.csv", slide=[f"scan{number}" for number in range(24)], sample_id=IDS)
    modalities = lab.draft()["modalities"]
    assert modalities["expression"]["pattern"] == "*.counts.txt"
    assert modalities["uni"] == {"kind": "embeddings", "path": "My Lab/features/uni", "sheet": "My Lab/scans.csv"}
    assert lab.samples() == {"expression": 24, "uni": 24, "resnet": 24}


def test_an_archive_of_salmon_folders(lab, tmp_path):
    lab.labels()
    for name in IDS:
        (folder := tmp_path / "quants" / name).mkdir(parents=True)
        COUNTS[name].rename("NumReads").rename_axis("Name").to_frame().assign(TPM=1).to_csv(
            folder / "quant.sf", sep="\t"
        )
    with tarfile.open(lab.file("rna.tar.gz"), "w:gz") as archive:
        archive.add(tmp_path / "quants", "quants")
    assert lab.draft()["modalities"] == {"rna": {"kind": "expression", "path": "My Lab/rna.tar.gz", "units": "counts"}}
    assert lab.samples() == {"rna": 24}


def test_one_h5ad_file_is_labels_and_data(lab):
    write_anndata(anndata.AnnData(COUNTS.T, pd.DataFrame({"subtype": CLASSES}, IDS)), lab.file("bulk"))
    assert lab.draft()["labels"] == {"path": "My Lab/bulk.h5ad", "column": "subtype"}
    assert lab.samples() == {"bulk": 24}


def test_radiographs_take_their_masks(lab):
    lab.labels()
    for name in IDS:
        for folder in ("images", "masks"):
            Image.new("L", (8, 8)).save(lab.file(f"{folder}/{name}.png"))
    assert lab.draft()["modalities"] == {
        "images": {"kind": "radiographs", "path": "My Lab/images", "masks": "My Lab/masks"}
    }


def test_what_would_mislead_is_a_question_and_not_in_use(lab):
    lab.table("labels.csv", sample_id=IDS, label=[*CLASSES[:-1], "lobulra"])
    COUNTS.to_csv(lab.file("counts.csv"))
    (COUNTS / COUNTS.sum() * 1e6).to_csv(lab.file("a_tpm.csv"))
    COUNTS[IDS[::2]].rename("protein {}".format).to_csv(lab.file("proteins.csv"))
    lab.table("their_model.csv", sample_id=IDS, ductal=0.3, lobular=0.7)
    draft = lab.draft()
    assert (list(draft["modalities"]), draft["labels"]["classes"]) == (["counts"], ["ductal", "lobular"])
    for words in ("Is lobulra a slip", "better than counts.csv", "for the patients of lobular", "never trained on"):
        assert words in lab.questions
    assert lab.samples() == {"counts": 23}


def test_a_large_matrix_is_judged_by_its_first_rows(lab, monkeypatch):
    monkeypatch.setattr(glimpses, "MOST_CHARACTERS", 3000)
    lab.labels()
    lab.file("counts.csv").write_text(COUNTS.to_csv() + "a line,that no reader would pass\n")
    assert lab.draft()["modalities"]["counts"]["units"] == "counts"


def test_users_names_stay_text(lab):
    odd = 'x"]\n[gdc]\nprojects = ["\\\u2028'
    pd.DataFrame({"sample_id": IDS, f"subtype {odd}": [odd, "b"] * 12}).to_parquet(lab.file('it\'s "[1]" #é.parquet'))
    for name in ("1 [gdc] \u2028'\".csv", "line\n[gdc].csv", "$HOME.csv"):
        COUNTS.to_csv(lab.file(name))
    lab.file("broken.csv").write_bytes(b"\0\1\2")
    draft = lab.draft()
    assert set(draft) == {"cancer_type", "labels", "modalities", "evaluation"}
    assert draft["labels"]["column"] == f"subtype {odd}"
    assert "$HOME.csv, line\\n[gdc].csv: its name has a $" in lab.text
    assert "# broken.csv: the file " in lab.text
    assert lab.samples() == {"expression": 24}


def test_without_labels_it_asks_and_an_empty_folder_is_refused(lab):
    with pytest.raises(FusionError, match="holds no table"):
        lab.draft()
    COUNTS.to_csv(lab.file("counts.csv"))
    assert lab.draft()["labels"] == {}
    assert "Which table holds the labels?" in lab.questions


@pytest.mark.slow
def test_the_demos_folder_gets_another_key_and_nothing_is_overwritten(home, monkeypatch):
    demo = generate(home / "demo", patients=10)
    record(load_study(demo))
    monkeypatch.chdir(demo.parent)
    before = set(demo.parent.rglob("*"))
    assert "fusion run demo-2.toml" in invoke("init", "--from", ".")
    assert set(demo.parent.rglob("*")) - before == {demo.with_name("demo-2.toml")}
    drafted, given = (Preview(load_study(path)) for path in (demo.with_name("demo-2.toml"), demo))
    assert drafted.study.synthetic and drafted.splits
    assert list(drafted.cohort.members.values()) == list(given.cohort.members.values())
    with pytest.raises(FusionError, match="there already"):
        invoke("init", "--from", ".")


def test_the_lung_reference_files(reference, tmp_path):
    invoke("init", "--from", reference / "nsclc", "--out", tmp_path / "lung.toml")
    study = load_study(tmp_path / "lung.toml").study
    assert (study.labels.path.name, study.evaluation.folds.name) == ("labels.csv", "folds.csv")
    assert {spec.path.name: (spec.kind, getattr(spec, "units", None)) for spec in study.modalities.values()} == {
        "slide_embeddings": ("embeddings", None),
        "gdc_download.tar.gz": ("expression", "counts"),
        "rna_51_genes.csv": ("expression", "log2"),
    }


@pytest.mark.parametrize("values_in", ["the series matrix", "a table by title", "a file for each sample"])
def test_a_geo_series_as_it_is_downloaded(lab, values_in):
    values = COUNTS.T.set_axis([f"GSM{1000 + number}" for number in range(24)])
    own = values if values_in == "the series matrix" else values[[]]
    write_rows(lab.file("GSE1_series_matrix.txt.gz"), geo_rows(own, pd.DataFrame({"histology": CLASSES}, values.index)))
    lab.file("GPL1.annot.gz").write_bytes(gzip.compress(b"^Annotation\n"))
    if values_in == "a file for each sample":
        for name, row in values.iterrows():
            row.to_csv(lab.file(f"GSE1_RAW/{name}_tumour.txt.gz"), sep="\t", header=False)
    else:
        COUNTS.set_axis([f"Tumour {number}" for number in range(24)], axis=1).to_csv(lab.file("GSE1_counts.csv.gz"))
    assert lab.draft()["labels"].get("sample_column") == ("title" if values_in == "a table by title" else None)
    assert list(lab.samples().values()) == [24] and "end in .annot.gz are not read" in lab.text


def test_one_maf_holds_a_cohort(lab):
    lab.labels()
    genes = {"Hugo_Symbol": ["TP53", "KRAS", "EGFR"] * 8, "Variant_Classification": "Missense_Mutation"}
    pd.DataFrame(genes | {"Tumor_Sample_Barcode": IDS}).to_csv(lab.file("calls.maf"), sep="\t", index=False)
    assert lab.draft()["modalities"] == {"calls": {"kind": "table", "path": "My Lab/calls.maf"}}
    assert lab.samples() == {"calls": 24} and "# One MAF." in lab.text
