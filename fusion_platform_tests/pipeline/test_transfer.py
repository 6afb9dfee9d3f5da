"""Learning from other studies, on synthetic cohorts whose hazard rises a little with each of many features."""

import numpy as np
import pandas as pd
import pytest

from fusion_platform import load_model
from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.likeness import lookalikes
from fusion_platform.pipeline.training.transfer import load_prior
from fusion_platform.study.loading import load_study
from fusion_platform.workflows.champion import prospective_test
from fusion_platform.workflows.freshness import source_versions
from fusion_platform_tests.support.planted_survival import LABELS, follow_up
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.served import published

pytestmark = pytest.mark.slow

GENES = [f"g{number}" for number in range(120)]


def cohort(prefix, patients, seed, effect=1.5):
    ids = pd.Index([f"{prefix}{number:04d}" for number in range(patients)], name="patient_id")
    values = pd.DataFrame(np.random.default_rng(seed).normal(size=(patients, 120)), ids, GENES).round(3)
    return values, pd.DataFrame(follow_up(effect * values.sum(axis=1).to_numpy() / np.sqrt(120), seed), ids)


def write(folder, key, values, labels, donors=(), modality="genes", label_keys=LABELS):
    (folder := folder / key).mkdir(exist_ok=True)
    values.to_csv(folder / "genes.csv")
    labels.to_csv(folder / "labels.csv")
    (folder / "study.toml").write_text(f"""
        cancer_type = "{key}"
        evaluation = {{ folds = 2, resamples = 100, inner_folds = 2 }}
        modalities.{modality} = {{ kind = "table", path = "genes.csv" }}
        {f"transfer.from = {list(donors)}" if donors else ""}
        [labels]\npath = "labels.csv"\n{label_keys}""")
    return folder / "study.toml"


@pytest.fixture(scope="module")
def donor_home(tmp_path_factory):
    """A home with one finished study, whose table is on another scale and in another order, and lacks a feature."""
    home, (values, labels) = tmp_path_factory.mktemp("home"), cohort("D", 600, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(home))
        published(write(tmp_path_factory.mktemp("studies"), "donor", 10 * values[GENES[:0:-1]] + 3, labels))
    return home


@pytest.fixture(autouse=True)
def _in_that_home(_isolated, donor_home, monkeypatch):
    monkeypatch.setenv("FUSION_HOME", str(donor_home))


def c_index(study):
    return results_of(study).evaluation.primary()["value"]


def test_a_small_study_gains_and_its_registered_model_carries_the_gain(donor_home, tmp_path):
    target = cohort("T", 70, 2)
    alone, helped = write(tmp_path, "alone", *target), write(tmp_path, "helped", *target, ["donor"])
    assert c_index(helped) > c_index(alone) + 0.1
    assert "(champion)" in invoke("run", helped)
    [report] = donor_home.glob("reports/helped/*/report.html")
    assert "a model of 600 other patients" in report.read_text()

    new = cohort("N", 200, 3)[0]
    risks = load_model("helped").predict([{"genes": row} for row in new.to_dict("records")])["risk"]
    assert np.corrcoef(risks, new.sum(axis=1))[0, 1] > 0.75


def test_an_expression_modality_and_its_signature_take_the_prior(tmp_path):
    study = write(tmp_path, "expression", *cohort("T", 70, 2), ["donor"])
    study.write_text(study.read_text().replace('kind = "table"', 'kind = "expression", units = "zscore"'))
    chosen = results_of(study).tables["training_times"].collect()
    assert set(chosen.filter(chosen["chosen"].str.contains("other cohorts"))["variant"]) == {"", "signature"}


def test_a_donor_makes_no_signal_of_noise_and_does_not_drown_the_opposite(tmp_path):
    assert c_index(write(tmp_path, "noise", *cohort("T", 300, 4, 0), ["donor"])) == pytest.approx(0.5, abs=0.06)
    opposite = cohort("T", 300, 5, -1.5)
    without = c_index(write(tmp_path, "plain", *opposite))
    assert c_index(write(tmp_path, "opposite", *opposite, ["donor"])) > without - 0.02


def test_the_studys_own_patients_are_never_donors(tmp_path):
    """Thirty are there under their own ids, of whom ten have no label here, and thirty under other ids."""
    values, labels = (table[:60] for table in cohort("D", 600, 1))
    renamed = {name: f"X{name}" for name in values.index[30:]}
    study = write(tmp_path, "overlap", values.rename(renamed), labels.rename(renamed)[10:], ["donor"])
    assert load_prior(results_of(study).run.priors["genes"]).patients == {"donor": 540}


def test_a_donors_patient_who_joins_later_is_not_new_to_the_champion(tmp_path):
    """Five join under their own ids and five under others, beside five who are really new."""
    target, new = cohort("T", 70, 2), cohort("N", 5, 8)
    assert published(write(tmp_path, "growing", *target, ["donor"])).promotion == "champion"
    theirs = [table[:10].rename({f"D000{n}": f"X{n}" for n in range(5)}) for table in cohort("D", 600, 1)]
    grown = [pd.concat(tables) for tables in zip(target, new, theirs, strict=True)]

    def tested(donors):
        return set(prospective_test(results_of(write(tmp_path, "growing", *grown, donors)).run).rows["patient_id"])

    assert tested(["donor"]) == set(new[0].index)
    assert tested([]).isdisjoint(theirs[0].index[5:])  # the champion's donors are on record
    counts = "SELECT donor, count(*) FROM training_patients WHERE cancer_type = 'growing' GROUP BY 1 ORDER BY 1"
    assert invoke("sql", counts, "--csv").split()[1:] == ["donor,600", ",70"]


def test_a_patient_who_is_recognised_in_one_modality_is_a_donor_in_none(tmp_path):
    def study(key, values, labels, seed, donors=()):
        path = write(tmp_path, key, values, labels, donors)
        cohort("", len(values), seed)[0].set_axis(values.index).to_csv(path.with_name("other.csv"))
        path.write_text('modalities.other = { kind = "table", path = "other.csv" }\n' + path.read_text())
        return path

    values, labels = cohort("P", 60, 9)
    published(study("pair", values, labels, 10))
    ours = [table[:40].rename("X{}".format) for table in (values, labels)]
    priors = results_of(study("renamed", *ours, 11, ["pair"])).run.priors
    assert [load_prior(step).patients for step in priors.values()] == [{"pair": 20}] * 2


def test_strangers_with_the_same_few_mutations_are_not_taken_for_one_patient():
    random, shares = np.random.default_rng(0), np.r_[0.5, 0.3, 0.2, np.full(47, 0.03)]
    theirs, ours = (random.random((2, 400, 50)) < shares).astype(np.float32)
    ours[0] = theirs[0] = np.arange(50) % 4 == 0
    assert np.flatnonzero(lookalikes(theirs, ours)).tolist() == [0]


def test_a_new_run_of_a_donor_is_a_change_of_source(tmp_path):
    study = load_study(write(tmp_path, "waiting", *cohort("T", 40, 2), ["later"])).study
    before = source_versions(study)
    published(write(tmp_path, "later", *cohort("L", 40, 6)))
    assert [name for name, version in source_versions(study).items() if version != before[name]] == ["donor_studies"]


def test_what_cannot_give_a_prior_is_named(tmp_path):
    values, labels = cohort("T", 40, 2)
    wrong = {
        "'absent' has not been run": (values, labels, ["absent"]),
        "of other studies, not 'wrong'": (values, labels, ["wrong"]),
        "Modalities meet by name": (values, labels, ["donor"], "rna"),
        "every patient of donor": (*cohort("D", 600, 7), ["donor"]),
        'does not apply to outcome = "class"': (values, labels, ["donor"], "genes", 'column = "event"'),
    }
    for message, arguments in wrong.items():
        with pytest.raises(FusionError, match=message):
            invoke("check", write(tmp_path, "wrong", *arguments))
    with pytest.raises(FusionError, match="shares no feature"):
        c_index(write(tmp_path, "wrong", values.add_prefix("other_"), labels, ["donor"]))
