"""Units, spellings and personal data in clinical tables. All of it is synthetic."""

import zipfile
from io import BytesIO

import numpy as np
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.clinical.columns import choose_variables
from fusion_platform.study.kinds.clinic import ClinicalSpec
from fusion_platform_tests.support.running import fusion, results_of


def chosen(columns, /, rows_each=1, **settings):
    table = pl.DataFrame({name: list(map(str, cells)) for name, cells in columns.items()})
    table = table.with_columns(patient_id=pl.format("P{}", pl.int_range(pl.len())), filler=pl.lit("1"))
    spec = ClinicalSpec(kind="clinical", path=".", **settings)
    variables, reasons = choose_variables(pl.concat([table] * rows_each), spec, "table.csv")
    return {variable.values.name: variable for variable in variables}, reasons


def taken(cells, heading="x", **settings):
    return chosen({heading: cells.split("|") * 2}, **settings)[0][heading]


@pytest.mark.parametrize(
    ("heading", "cells", "values", "unit"),
    [
        ("x", "15 mm|20mm|2 cm|1,5 CM|7 millimetres", [15, 20, 20, 15, 7], "mm"),
        ("x", "10%|5 %|<1%|30|0", [10, 5, 1, 30, 0], "%"),
        ("x", "1 024|2\u00a0048|3\u2009000|4\u202f100|1'024|980", [1024, 2048, 3000, 4100, 1024, 980], None),
        ("x", "65 years|70y|6 months|50 yrs.|>90 years", [65, 70, 0.5, 50, 90], "years"),
        ("x", "<5|<5|<5|7.5|≥ 90|95+", [5, 5, 5, 7.5, 90, 95], None),
        ("size_mm", "15|20|2 cm", [15, 20, 20], "mm"),
        ("Hb (g/dL)", "13|120 g/L|14,5", [13, 12, 14.5], "g/dl"),
        ("x", "20 pack-years|5 pack-years|1 pack-year|40 pack-years", [20, 5, 1, 40], "pack-years"),
        ("x", "250 x10^9/L|310 x10^9/L", [250, 310], "x109/l"),
    ],
)
def test_amounts_are_read_in_one_unit(heading, cells, values, unit):
    variable = taken(cells, heading)
    assert (variable.values.to_list(), variable.unit) == (pytest.approx(values * 2), unit)


@pytest.mark.parametrize(
    "cells",
    [
        "1a|2b|1b|3c|1d",
        "0|0|0|1+|2+|3+",
        "1|2|3|3a",
        "T1|T2|T2a",
        "1st|2nd|3rd",
        "1 mild|2 moderate|3 severe",
        "<50|50-60|>60",
        "<=60|>60",
        "0|1|2|>2",
        "3+4|4+3",
        "8720/3|8721/3|8743/3",
        "I|II|III|IV",
        "A|B|AB|O",
        "ER+|ER-|+|++|+/-",
        "no|normal|none",
        "1-2|12|x1.2|x12",
    ],
)
def test_codes_and_bins_stay_levels_of_their_own(cells):
    assert set(taken(cells).values) == set(cells.lower().split("|"))


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        ("M|male|male.|F|Female|woman", {"male", "female"}),
        ("M|F|male", {"male", "f"}),
        ("Y|yes|N|No|TRUE", {"yes", "no"}),
        ("pos|positive|+|+ve|neg|-|Negative|N|P", {"positive", "negative"}),
        ("non-smoker|non smoker|nonsmoker|ex_smoker|Ex-Smoker", {"non smoker", "ex-smoker"}),
        ("U|upper|L|lower|middle", {"upper", "lower", "middle"}),
        ("HER2+|her-2 positive|HER2 neg|her2-", {"her-2 positive", "her2 neg"}),
    ],
)
def test_spellings_of_one_level_are_merged(cells, levels):
    assert set(taken(cells).values) == levels


@pytest.mark.parametrize(
    ("cells", "question"),
    [
        ("5 mmol/L|90 mg/dL|6 mmol/L", "mixes units that cannot be converted: mg/dl, mmol/l"),
        ("15 mm|2 cm|3", "and values with no unit"),
        ("15|20|2 cm", "and values with no unit"),
        ("10%|20%|0.3", "and values with no unit"),
        ("150,300|181,307|212,314|243,321|274,328", "commas may mark decimals or thousands"),
        ("mod|moderate|poor", "both 'mod' and 'moderate'"),
        ("M|mild|moderate", "both 'm' and 'mild'"),
        ("yes|no|1|yes", "both '1' and 'no'"),
    ],
)
def test_what_could_be_read_in_two_ways_is_asked_about(cells, question):
    with pytest.raises(FusionError, match=question):
        taken(cells)
    assert taken(cells, categorical=["x"]).values.n_unique() == len(set(cells.split("|")))


def personal(count):
    people, random = range(count), np.random.default_rng(0)
    return {
        "Surname": [f"Placeholder{'ab'[n % 2]}" for n in people],
        "kuka": [f"Placeholder {chr(65 + n % 26)}{chr(97 + n // 26)}" for n in people],
        "c1": [f"{chr(65 + n % 26)}.{chr(65 + n // 26)}." for n in people],
        "c2": [f"19{40 + n % 2}-03-01" for n in people],
        "c3": [f"{1 + n % 3} März 1950" for n in people],
        "c4": [19500301 + 10000 * (n % 40) for n in people],
        "c5": [2025550100 + n for n in people],
        "c6": [f"+44 20 7946 0{n:03}" for n in people],
        "c7": [f"box{n % 2}@example.org" for n in people],
        "c8": [f"{n + 1} Placeholder Road" for n in people],
        "c9": [f"{731 * n + 5:07}" for n in people],
        "c10": [480211 + 37 * n for n in people],
        "c11": random.integers(10**7, 10**8, count),
        "c12": [f"202 555 {100 + n}" for n in people],
        "SurgeryDate": random.integers(30000, 45000, count),
        "Chart No.": random.permutation(9000)[:count],
    }


@pytest.mark.parametrize(("patients", "rows_each"), [(60, 1), (30, 3), (5, 2)])
def test_personal_columns_are_left_out_and_cannot_be_listed(patients, rows_each):
    columns = personal(patients)
    assert set(chosen(columns, rows_each)[1]) == set(columns)
    for name, cells in columns.items():
        with pytest.raises(FusionError, match=f"{name}' seems to hold") as refusal:
            chosen({name: cells}, rows_each, columns=[name])
        assert not [cell for cell in cells if str(cell).lower() in str(refusal.value).lower()]


@pytest.mark.parametrize("count", [24, 300])
def test_honest_columns_are_not_taken_for_personal_ones(count):
    random = np.random.default_rng(1)
    columns = {
        "platelets": random.integers(100_000, 999_000, count),
        "lab1": random.integers(150_000, 450_000, count),
        "lab2": random.integers(3500, 6000, count) * 1000,
        "lab3": random.lognormal(10, 3, count).astype(int),
        "lab4": random.random(count),
        "lab5": [f"{value:,}".replace(",", " ") for value in random.integers(500, 3_000_000, count)],
        "reads": random.integers(2 * 10**7, 6 * 10**7, count),
        "age_at_diagnosis": random.integers(20_000, 23_000, count),
        "days_to_birth": -random.integers(12_000, 30_000, count),
        "birth_days_to": -random.integers(12_000, 30_000, count),
        "year_of_birth": random.integers(1930, 1990, count),
        "drug_name": random.choice(["cisplatin", "docetaxel", "erlotinib"], count),
        "insurance": random.choice(["public", "private"], count),
        "has_phone": random.choice(["yes", "no"], count),
        "morphology": random.choice(["8140/3", "8070/3"], count),
        "organ": [f"organ {n % (count // 4)}" for n in range(count)],
    }
    assert chosen(columns)[1] == {}


def study(folder, more=""):
    """Two samples a patient. The last six patients have no label."""
    rows = np.arange(72)
    people, ill = rows // 2, rows // 2 % 2
    ids = {"sample_id": [f"S{n}" for n in rows], "patient_id": [f"P{n}" for n in people]}
    pl.DataFrame(ids | {"label": np.array(["a", "b"])[ill]})[:60].write_csv(folder / "labels.csv")
    smoking = np.array(["never", "current", "ex-smoker"], dtype=object)[people % 3]
    smoking[people == 3], smoking[people >= 33] = "ask Placeholder Zz", "shisha"
    columns = {name: np.array(cells)[people] for name, cells in personal(36).items()} | {
        "size": [f"{10 + 4 * sick + n % 7} mm" for sick, n in zip(ill, rows, strict=True)],
        "age": 40 + people,
        "sex": np.array(["M", "female", "F"])[people % 3],
        "side": np.array(["L", "R"])[people // 2 % 2],
        "er": np.array(["pos", "negative"])[people // 3 % 2],
        "pr": np.array(["pos", "negative", "-"])[people // 3 % 3],
        "smoking": smoking.tolist(),
    }
    pl.DataFrame(ids | columns).write_csv(folder / "clinical.csv")
    (folder / "study.toml").write_text(
        "cancer_type = 'clinic'\nlabels.path = 'labels.csv'\nfusion.rule = 'mean'\n"
        "evaluation = {folds = 2, coverage = false, resamples = 20}\n"
        f"[modalities.clinic]\nkind = 'clinical'\npath = 'clinical.csv'\n{more}"
    )
    return folder / "study.toml"


def test_a_new_sample_is_read_as_the_studys_table_was(tmp_path, home):
    run = results_of(study(tmp_path)).run
    modality, features = run.modalities["clinic"], run.features("clinic")
    model = run.trainers["clinic"].for_serving(run.fold("clinic", run.splits[-1]))
    from_file = model.prepare(list(model.read(tmp_path / "clinical.csv").values()))
    np.testing.assert_array_equal(from_file, modality.stored(features).rows([item.name for item in features.items]))
    assert "size: amount in mm; age: amount; sex: category of 2 levels" in modality.units(features)
    assert modality.notes(features)[2]["also written"] == "f = female"
    assert "shisha" not in str(vars(model))

    usual = {"size": 20, "age": 90, "sex": "m", "side": "l", "er": "negative", "pr": None, "smoking": "ex-smoker"}
    other = {"size": "2 cm", "age": ">90", "sex": "Male.", "side": "left", "er": "-", "pr": "-", "smoking": "Ex smoker"}
    np.testing.assert_array_equal(*model.prepare([usual, other]))
    refused = {
        "in kg, and the study's are in mm": {"size": "2 kg"},
        "in months, and the study's are with no unit": {"age": "6 months"},
        "age: the value is not a number": {"age": "Placeholder"},
        "sex must be one of female, m, or null$": {"sex": "mixed"},
        "ex-smoker, never, the study's rarer values, or null$": {"smoking": "Placeholder"},
    }
    for message, change in refused.items():
        with pytest.raises(FusionError, match=message):
            model.prepare([usual | change])


def unpacked(content):
    if content.startswith(b"PAR1"):
        return content + str(pl.read_parquet(BytesIO(content)).rows()).encode()
    if not content.startswith(b"PK"):
        return content
    with zipfile.ZipFile(BytesIO(content)) as archive:
        return b"".join(unpacked(archive.read(name)) for name in archive.namelist())


@pytest.mark.slow
def test_nothing_personal_is_anywhere_after_a_run(tmp_path, home):
    ran = fusion("run", study(tmp_path))
    assert ran.returncode == 0, ran.stderr
    contents = {path: unpacked(path.read_bytes()) for path in home.rglob("*") if path.is_file()}
    contents["output"] = (ran.stdout + ran.stderr).encode()

    def holding(word):  # NumPy stores text in four bytes a letter
        return [path for path, content in contents.items() if word.encode() in content.lower().replace(b"\0", b"")]

    assert {".skops", ".parquet", ".html"} <= {path.suffix for path in holding("ex-smoker")}
    words = ["placeholder zz", "placeholder aa", "placeholdera", "placeholder road", "1940-03-01", "rz 1950"]
    words += ["2025550100", "7946 0001", "box1@", "202 555 101"]
    assert {word: holding(word) for word in words} == {word: [] for word in words}
