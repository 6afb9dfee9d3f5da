"""Synthetic external cohorts for a `Planted` study."""

import polars as pl

GENES = pl.exclude("sample_id")


def renamed(planted, prefix="x"):
    """The same patients under other ids."""
    ids = pl.selectors.by_name("sample_id", "patient_id", require_all=False).str.replace("^", prefix)
    planted.labels = planted.labels.with_columns(ids)
    planted.tables = {name: table.with_columns(ids) for name, table in planted.tables.items()}
    return planted


def add_cohort(study, folder, name, theirs, more=""):
    """Write the labels and tables of `theirs`, and name them in the study file."""
    folder.mkdir(exist_ok=True)
    theirs.labels.write_csv(folder / f"{name}-labels.csv")
    lines = [f'external.{name}.labels = "{name}-labels.csv"', *[f"external.{name}.{more}"] * bool(more)]
    for modality, table in theirs.tables.items():
        table.write_csv(folder / f"{name}-{modality}.csv")
        lines.append(f'external.{name}.modalities.{modality} = "{name}-{modality}.csv"')
    earlier = [line for line in study.options.get("top", "").splitlines() if not line.startswith(f"external.{name}.")]
    study.options["top"] = "\n".join(earlier + lines)
