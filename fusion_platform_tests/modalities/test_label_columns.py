"""No kind takes the label's own columns as features. All data is synthetic."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fusion_platform.sources.labels.outcome_names import KIN_OF_RULE, OUTCOME, kin_of_gene
from fusion_platform_tests.support.running import results_of

COUNT = 48
IDS = [f"P{number:02}" for number in range(COUNT)]
GENES = ["OS9", "DSS1", "T", "TYPE", "RFS", "EFS", "ESR1", "INFLAMMATORY_RESPONSE", *(f"G{n}" for n in range(70))]
SURVIVAL = "rule = 'survival'"


def genes(kind="log2"):
    random = np.random.default_rng(0)
    shape = COUNT, len(GENES)
    values = {"log2": random.normal(8, 1, shape), "counts": random.poisson(900, shape), "beta": random.random(shape)}
    return pl.DataFrame(values[kind].round(4), GENES, orient="row").insert_column(0, pl.Series("patient_id", IDS))


def outcomes():
    dead = np.arange(COUNT) % 2
    days = np.where(dead, 300, 2500) + 7 * np.arange(COUNT)
    columns = {"OS": dead, "OS.time": days, "DSS": dead, "PFI.time": days - 9, "PFS": days / 30.4, "PfsStatus": dead}
    return pl.DataFrame(columns | {"VitalStatus": np.where(dead, "Dead", "Alive"), "batch": np.arange(COUNT) % 3})


@pytest.fixture
def run_of(tmp_path, home):
    def run_of(path, labels=SURVIVAL, table="labels.csv", kind="expression", more=""):
        outcomes().with_columns(patient_id=pl.Series(IDS), ESR1=pl.col("OS")).write_csv(tmp_path / "labels.csv")
        (tmp_path / "study.toml").write_text(
            f"cancer_type = 't'\n[labels]\npath = '{table}'\n{labels}\n"
            f"[modalities.m]\nkind = '{kind}'\npath = '{path}'\n[evaluation]\nfolds = 2\n{more}"
        )
        return results_of(tmp_path / "study.toml").run

    return run_of


def stored(run):
    return run.modalities["m"].stored(run.features("m"))


def left_out(run):
    return {found.item.split(" ", 1)[1] for found in run.features("m").left_out}


def served(run):
    return run.trainers["m"].for_serving(run.fold("m", run.splits[-1]))


@pytest.mark.parametrize(
    ("file", "values", "is_label_table"),
    [
        ("all.csv", "log2", True),
        ("all.csv", "counts", True),
        ("all.parquet", "beta", True),
        ("other.csv", "log2", False),
        ("turned.csv", "counts", False),
    ],
)
def test_a_matrix_gives_the_same_with_and_without_outcomes_in_it(run_of, tmp_path, file, values, is_label_table):
    kind = "methylation" if values == "beta" else "expression"
    table = genes(values).hstack(outcomes())
    if file == "turned.csv":
        table = table.drop("patient_id").cast(pl.String)
        table = table.transpose(include_header=True, header_name="gene", column_names=IDS)
    (table.write_parquet if file.endswith("parquet") else table.write_csv)(tmp_path / file)
    genes(values).write_csv(tmp_path / "clean.csv")
    clean = stored(run_of("clean.csv", kind=kind))
    run = run_of(file, table=file if is_label_table else "labels.csv", kind=kind)
    assert stored(run).names().tolist() == GENES
    assert stored(run).features().equals(clean.features())
    assert stored(run).quality().equals(clean.quality().with_columns(stored(run).quality()["patient_id"]))
    assert left_out(run) == set(outcomes().columns)
    model = served(run)
    answers = [model.prepare(list(model.read(tmp_path / name).values())).values for name in (file, "clean.csv")]
    assert_allclose(*answers)


def test_a_label_named_after_a_gene_costs_the_gene_only_where_it_is_the_label(run_of, tmp_path):
    genes().write_csv(tmp_path / "measured.csv")
    genes().with_columns(ESR1=outcomes()["OS"]).write_csv(tmp_path / "coded.csv")
    assert left_out(run_of("measured.csv", "column = 'ESR1'")) == set()
    assert left_out(run_of("coded.csv", "column = 'ESR1'")) == {"ESR1"}
    assert left_out(run_of("coded.csv", "column = 'ESR1'", "coded.csv")) == {"ESR1"}


def test_studies_share_a_stored_matrix_only_if_they_leave_the_same_out(run_of, tmp_path):
    number = pl.int_range(COUNT)
    table = genes().with_columns(arm=number % 2, plate=number % 5, pick=1, Phone=number + 5550100, G70=number / 9)
    table.write_csv(tmp_path / "m.csv")  # between genes, only the labels can tell that `arm` is none
    first, second = stored(run_of("m.csv")), stored(run_of("m.csv", "column = 'DSS'"))
    assert first.key == second.key and "arm" in first.names()
    run = run_of("m.csv", "column = 'arm'\nbatch_column = 'plate'", "m.csv", more="subset = 'pick'")
    assert left_out(run) == {"arm", "plate", "pick", "Phone"}
    assert "arm" in stored(run_of("m.csv")).names()


def test_what_a_stage_is_made_of_leaves_the_label_tables_matrix(run_of, tmp_path):
    stage = pl.Series(["1", "1", "2", "3a"] * 12)
    mutations = {f"{gene}_mut": pl.int_range(COUNT) % 2 for gene in GENES[:20] if "_" not in gene}
    genes().with_columns(stage=stage, pN=pl.int_range(COUNT) % 4, **mutations).write_csv(tmp_path / "m.csv")
    assert left_out(run_of("m.csv", "rule = 'stage'", "m.csv")) == {"stage", "pN"}


def test_scores_may_share_a_table_with_the_labels(run_of, tmp_path):
    relapse = np.linspace(0.1, 0.9, COUNT)
    columns = {"patient_id": IDS, "relapse": relapse, "cured": 1 - relapse, "truth": ["relapse", "cured"] * 24}
    pl.DataFrame(columns).hstack(outcomes().drop("batch")).write_csv(tmp_path / "scores.csv")
    run = run_of("scores.csv", "column = 'truth'", "scores.csv", "scores")
    assert left_out(run) == {"truth", *outcomes().drop("batch").columns}
    assert served(run).read(tmp_path / "scores.csv")["P00"] == pytest.approx({"relapse": 0.1, "cured": 0.9})


def test_outcomes_are_known_in_any_spelling():
    names = (
        "VitalStatus|vitalstatus|CauseOfDeath|causeofdeath|OSmonths|osTime|OSMONTHS|Overall Survival (Months)|OS5"
        "|DFS_STATUS|days.to.death|daystolastfollowup|FU_months|futime|fustat|TTP|LastFollowUp|Follow-up [y]|status"
        "|new_tumor_event_type|Relapsed?|recurrences|Progressed|NonResponder|isDead|survived|tumor_status|SurvTime"
    )
    assert [name for name in names.split("|") if not OUTCOME.is_in(name)] == []


def test_honest_names_are_no_outcomes():
    names = (
        "dose|diagnosis|osteoporosis|menopause|MenopausalStatus|ER status|progesterone|5-FU|TTF-1|prevention|studied"
        "|vital capacity|prothrombin time|days_to_birth|smoking_years|NOS|mucosa|LOS|Osmolality|iNOS"
        "|OR10R2|living alone|sex"
    )
    assert [name for name in names.split("|") if OUTCOME.is_in(name)] == []


@pytest.mark.parametrize(
    ("rule", "kin", "honest"),
    [
        ("stage", "pT|ypN|TStage|pathstage|pTNM|AJCCStaging|ajcc_pathologic_m|N_status", "height (m)|T cells|GestAge"),
        ("grade", "TumorGrade|tumourgrade|Grading|PoorlyDifferentiated|GleasonScore", "gradient|graduate"),
        ("project", "CancerType|cancertype|PrimaryDiagnosis|Histology|subtypes", "age_at_diagnosis|genotype"),
    ],
)
def test_the_labels_kin_are_known_in_any_spelling(rule, kin, honest):
    assert [name for name in f"{kin}|{honest}".split("|") if KIN_OF_RULE[rule].is_in(name)] == kin.split("|")


def test_a_genes_name_is_found_within_others():
    names = ["met_change", "METmut", "mutMET", "METD1228N", "metformin", "diameter"]
    assert [name for name in names if kin_of_gene("MET").search(name)] == names[:4]
