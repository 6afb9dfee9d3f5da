"""A synthetic study that strains a page: eight long class names, a very long id, and many rows left out."""

import numpy as np
import polars as pl

from fusion_platform_tests.support.planted import Planted

CLASSES = [
    *(f"Adenocarcinoma with a predominantly {word} pattern" for word in ("acinar", "lepidic", "papillary", "solid")),
    *("Keratinising_squamous_cell_carcinoma", "Non-keratinising squamous cell carcinoma"),
    *("Large cell neuroendocrine carcinoma", "Sarcomatoid carcinoma, not otherwise specified"),
]
LONG_ID = "a_sample_with_a_very_long_name_" * 6


def long_names():
    """The last class has six patients, none of whom has `two`. The sample with the long id has the wrong label."""
    study, number = Planted.make(192, CLASSES, shift=1.6), pl.int_range(pl.len())
    is_rare, renamed = number % 8 == 7, pl.col("sample_id").replace("s000", LONG_ID)
    one, two = (table.with_columns(renamed) for table in study.tables.values())
    study.tables = {"one": one.filter(~is_rare | (number < 48)), "two": two.filter(~is_rare)}
    labels = study.labels.with_columns(renamed, label=pl.when(number == 0).then(pl.lit(CLASSES[4])).otherwise("label"))
    others = [f"other{count}" for count in range(600)]
    others = pl.DataFrame({"sample_id": others, "patient_id": others, "label": np.resize(CLASSES, 600)})
    study.labels = pl.concat([labels, others])
    study.options |= {
        "top": 'synthetic = true\nnote = "The genes were picked beforehand."',
        "evaluation": "folds = 2\ninner_folds = 2\nresamples = 20\ncoverage = 0.85\nby_site = false",
    }
    return study
