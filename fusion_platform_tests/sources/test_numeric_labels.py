"""Labels that are times to an event, or amounts."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Item
from fusion_platform.sources.identity.joining import Offer, join
from fusion_platform.sources.labels.reading import read_labels
from fusion_platform.study.labels import LabelsSpec
from fusion_platform_tests.support.planted_survival import follow_up
from fusion_platform_tests.support.saving import WAYS, write

SURVIVAL = {"outcome": "survival", "time_column": "months", "event_column": "event"}
CENSORED = SURVIVAL | {"event_column": None, "censored_column": "censorship"}
AMOUNT = {"outcome": "continuous", "column": "months"}


@pytest.fixture
def read(tmp_path):
    def labels(table, keys):
        text = table if isinstance(table, str) else pl.DataFrame(table).write_csv()
        return read_labels(LabelsSpec(path=write(tmp_path / "labels.csv", text), **keys))

    return labels


def by_id(labels):
    found = {row.sample_id or row.patient_id: row.label for row in labels.rows}
    return found | {exclusion.item: exclusion.reason for exclusion in labels.left_out}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_labels(tmp_path, way):
    path = WAYS[way](tmp_path, [["Patient ID", "Months", "EVENT"], ["p1", 12.5, 1], ["p2", 30, 0]])
    assert by_id(read_labels(LabelsSpec(path=path, **SURVIVAL))) == {"p1": "12.5 months", "p2": "30+ months"}
    assert by_id(read_labels(LabelsSpec(path=path, **AMOUNT))) == {"p1": "12.5", "p2": "30"}


def test_each_odd_time_has_its_rule(read):
    assert by_id(
        read("id,months,event\na,0,1\nb,0,0\nc,-2,1\nd,NA,0\ne,NA,1\nf,7,\ng,7,Dead\nh,7.0,no\n", SURVIVAL)
    ) == {
        "a": "0 months",
        "b": "no follow-up: censored at time 0",
        "c": "a negative survival time",
        "d": "no survival time",
        "e": "no date of the event",
        "f": "no vital status",
        "g": "7 months",
        "h": "7+ months",
    }


def test_one_means_censored_in_the_censored_column(read):
    text = "id,months,censorship\na,5,1\nb,6,0\nc,7,dead\nd,80,1\n"
    assert by_id(read(text, CENSORED)) == {"a": "5+ months", "b": "6 months", "c": "7 months", "d": "80+ months"}
    classes = by_id(read(text, CENSORED | {"outcome": "class", "rule": "survival"}))
    assert classes == {"a": "censored before 5 years", "b": "short", "c": "short", "d": "long"}


@pytest.mark.parametrize(
    ("heading", "one_is_event"),
    [
        *((name, False) for name in ("survived", "Event free", "no_event", "status (0=dead)", "vital (alive = 1)")),
        *((name, True) for name in ("status (0=alive, 1=dead)", "event (0=censored)", "event_free_survival")),
    ],
)
def test_a_heading_that_says_what_one_means_is_believed(read, heading, one_is_event):
    table = {"id": ["a", "b"], "months": [5, 7], heading: [int(one_is_event), int(not one_is_event)]}
    keys = [CENSORED | {"censored_column": heading}, SURVIVAL | {"event_column": heading}]
    assert by_id(read(table, keys[one_is_event])) == {"a": "5 months", "b": "7+ months"}
    with pytest.raises(FusionError, match="may mean alive or dead"):
        read(table, keys[not one_is_event])


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("id,months,censorship\na,5,1\n", SURVIVAL | {"event_column": "censorship"}, "labels.censored_column"),
        ("id,months,event\na,5,1\n", CENSORED | {"censored_column": "event"}, "labels.event_column"),
        ("id,months,status\na,5,1:DECEASED\n", CENSORED | {"censored_column": "status"}, "labels.event_column"),
        ("id,months,status\na,5,0:DECEASED\n", SURVIVAL | {"event_column": "status"}, "labels.censored_column"),
        ("id,months,status\na,5,1:PROGRESSION\n", CENSORED | {"censored_column": "status"}, "labels.event_column"),
        ("id,5_year_os_months,event\na,5,1\n", SURVIVAL | {"time_column": "5_year_os_months"}, "say whether"),
        ("id,months,event\na,5,1\nb,,0\nc,,0\nd,,0\ne,,0\n", SURVIVAL, "4 of the 4 patients without the event"),
        ("id,months,event\na,5,0\nb,,1\nc,,1\nd,,1\ne,,1\n", SURVIVAL, "4 of the 4 patients with the event"),
        (
            "id,days_to_last_follow_up,days_to_death,event\na,3,9,1\nb,7,,0\n",
            SURVIVAL | {"time_column": "days_to_last_follow_up"},
            "1 patients died after",
        ),
        (
            "id,days_to_last_follow_up,days_to_death,event\na,3,9000,1\nb,7000,,0\n",
            {"rule": "survival", "time_column": "days_to_last_follow_up", "event_column": "event"},
            "1 patients died after",
        ),
        ("id,months,event\na,5,2\n", SURVIVAL, "'2' is none of"),
        ("id,months,event\na,5,1\nb,>60,0\n", SURVIVAL, "row of b: '>60' is not a number"),
        ("id,months\na,5\nb,high\n", AMOUNT, "column 'months', row of b: 'high' is not a number"),
        ("id,t,event\na,5,1\n", SURVIVAL | {"time_column": "t"}, "labels.time_unit: say whether"),
        ("id,months,event\na,5,1\n", SURVIVAL | {"time_unit": "days"}, "is in months"),
        ("id,months,event\n" + "".join(f"p{n},{n - 5},1\n" for n in range(10)), SURVIVAL, "5 of 10 times are negative"),
    ],
)
def test_a_doubtful_table_is_refused(read, text, keys, message):
    with pytest.raises(FusionError, match=message):
        read(text, keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (SURVIVAL | {"rule": "survival"}, "`rule` makes classes"),
        (AMOUNT | {"rule": "column"}, "`rule` makes classes"),
        (SURVIVAL | {"years": 3}, '`years` does not apply to outcome = "survival"'),
        (SURVIVAL | {"normal": "normal"}, "`normal` does not apply"),
        (AMOUNT | {"classes": ["1"]}, "`classes` does not apply"),
        (SURVIVAL | {"censored_column": "c"}, "not both"),
        (SURVIVAL | {"outcome": "class"}, 'belongs to survival, outcome = "survival"'),
    ],
)
def test_keys_that_do_not_go_together_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        LabelsSpec(**keys)


def test_amounts_are_read_as_they_are_typed(read):
    text = "id;months\na;0,50\nb;\N{MINUS SIGN}1,25\nc;1e-7\nd;n/a\ne;-0\n"
    assert by_id(read(text, AMOUNT)) == {"a": "0.5", "b": "-1.25", "c": "1e-07", "d": "no label", "e": "0"}


def test_normal_tissue_is_never_given_its_patients_survival(read, tmp_path):
    barcodes = "sample_id,months,event\nTCGA-05-4244-01A,5,1\nTCGA-05-4244-11A,5,1\n"
    assert by_id(read(barcodes, SURVIVAL))["TCGA-05-4244-11A"] == "not a tumour"
    assert "same amount as their patient's tumour" in read(barcodes, AMOUNT).warnings[0]

    labels = read("sample_id,patient_id,months,event\nA,P1,5,1\nB,P1,5,1\n", SURVIVAL)
    sheet = write(tmp_path / "sheet.csv", "file,sample_id,patient_id,sample_type\nx,A,P1,tumour\ny,B,P1,normal\n")
    offers = {
        "rna": Offer([Item(name, name) for name in "xy"], False, False, sheet=sheet),
        "slide": Offer([Item(name, name) for name in "AB"], True, False),
    }
    joined = join(labels.rows, offers, False, labels.patients, labels.tumours_only)
    assert joined.members == {"rna": {"A": ["x"]}, "slide": {"A": ["A"]}}
    assert ("B", "not a tumour") in [(one.item, one.reason) for one in joined.left_out]


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({"rule": "stage"}, "not a tumour"),
        ({"rule": "grade"}, "not a tumour"),
        ({"rule": "project"}, "not a tumour"),
        ({"rule": "survival"}, "not a tumour"),
        ({"rule": "project", "normal": "healthy"}, "healthy"),
        ({"column": "project", "normal": "healthy"}, "healthy"),
        ({"column": "project"}, "LUAD"),
    ],
)
def test_a_sheet_that_calls_a_sample_normal_counts_as_the_label_table_would(read, tmp_path, keys, label):
    sheet = write(tmp_path / "sheet.csv", "file,sample_id,patient_id,sample_type\nx,A,P1,tumour\ny,B,P1,normal\n")
    offers = {"rna": Offer([Item(name, name) for name in "xy"], False, False, sheet=sheet)}
    table = {"sample_id": ["A", "B"], "patient_id": "P1", "stage": "II", "grade": "G3", "project": "LUAD"}
    table |= {"os_months": 5, "os_event": 1}
    for said in ({}, {"sample_type": ["tumour", "normal"]}):
        labels = read(table | said, keys)
        joined = join(labels.rows, offers, False, labels.patients, labels.tumours_only, labels.normal)
        found = by_id(replace(labels, rows=joined.samples, left_out=labels.left_out + joined.left_out))
        assert found["B"] == label and "A" in joined.members["rna"]


def test_every_source_of_tcga_melanoma_gives_much_the_same_times(reference):
    def days(path, **keys):
        rows = read_labels(LabelsSpec(path=reference / path, outcome="survival", **keys)).rows
        assert min(Counter(row.coarse_label for row in rows).values()) > 140
        assert sum(bool(row.stage) for row in rows) > 300
        return {row.patient_id: row.number * (365.25 / 12 if "months" in row.label else 1) for row in rows}

    curated = days("TCGA-CDR-SupplementalTableS1.xlsx", projects=["SKCM"])
    for other in (days("skcm/cbioportal"), days("gdc/clinical_2026_skcm.tar.gz")):
        shared = curated.keys() & other.keys()
        assert len(shared) > 400
        assert np.mean([np.isclose(curated[name], other[name], 0.01, 1) for name in shared]) > 0.9


def two_samples_each(keys, seed=0):
    """Of 40 people. A person's samples have one survival, but amounts that are only close."""
    random = np.random.default_rng(seed)
    table = {name: column.repeat(2) for name, column in follow_up(np.zeros(40), seed).items()}
    if keys is AMOUNT:
        table["months"] = table["months"] * random.lognormal(0, 0.1, 80)
    return table, random.choice(9000, 40, replace=False).repeat(2)


@pytest.mark.parametrize(("keys", "why"), [(SURVIVAL, "share a label"), (AMOUNT, "have close labels")])
def test_hidden_patients_are_noticed(read, keys, why):
    table, people = two_samples_each(keys)
    with pytest.raises(FusionError, match=f"'koder' puts 80 samples.*{why}"):
        read({"sample_id": [f"s{number}" for number in range(80)], "koder": people} | table, keys)
    ids = [f"K{person}_T{number % 2}" for number, person in enumerate(people)]
    with pytest.raises(FusionError, match=f"beginnings of the sample ids.*{why}"):
        join(read({"sample_id": ids} | table, keys).rows, {"rna": Offer([Item(ids[0], ids[0])], False, False)}, False)


@pytest.mark.parametrize("keys", [SURVIVAL, AMOUNT])
def test_honest_columns_are_not_taken_for_patients(read, keys):
    for seed in range(10):
        random, table = np.random.default_rng(seed), follow_up(np.zeros(150), seed)
        months = table["months"] = table["months"].round() + 1 if seed % 2 else table["months"]
        columns = {
            "sample_id": [f"s{number}" for number in range(150)],
            "PFS": months.round().astype(int),
            "marker": (months * 3 + random.normal(50, 3, 150)).astype(int),
            "ward": [f"w{number}" for number in random.integers(50, size=150)],
        }
        assert len(read(columns | table, keys).rows) >= 148
