"""Clinical variables: amounts and categories, with gaps."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from fusion_platform.core.errors import some_of
from fusion_platform.core.items import Exclusion, Item
from fusion_platform.core.keys import key_of
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.clinical.columns import choose_variables
from fusion_platform.modalities.clinical.levels import is_concealed, meaning
from fusion_platform.modalities.clinical.model import (
    Variables,
    encode,
    feature_names,
)
from fusion_platform.modalities.clinical.training import ClinicalDetails, ClinicalTrainer
from fusion_platform.modalities.data import FeatureSet, Samples
from fusion_platform.modalities.table.modality import TableModality
from fusion_platform.outcomes.base import Outcome
from fusion_platform.sources.clinical.reading import clinical_rows, read_clinical
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.store.matrices import StoredMatrix
from fusion_platform.study.kinds.clinic import ClinicalSpec


class Clinical(TableModality):
    trainer_type = ClinicalTrainer
    family = "clinical"
    suffixes = ("clinical.tsv", "follow_up.tsv", "data_clinical_patient.txt", "data_clinical_sample.txt")
    describes_patient = True
    spec: ClinicalSpec

    def extract(self, files: list[SourceFile]) -> FeatureSet:
        spec, path = self.spec, self.spec.path or files[0].path
        ids_at = spec.worksheet, spec.sample_column, spec.patient_column
        table = read_clinical(path, *ids_at, needed=spec.columns, unwanted=() if spec.columns else spec.exclude)
        chosen, unused = choose_variables(table, spec, path)
        recorded = pl.DataFrame(variable.values for variable in chosen)
        dash_is_negative = self._where_dash_is_negative(recorded, path)
        for file in files:
            file.check_unchanged()
        patient = pl.when(pl.col("sample_id").ne_missing(pl.col("patient_id"))).then("patient_id")
        ids = table.select(name=pl.coalesce("sample_id", "patient_id"), patient=patient)
        # A row with nothing in it is a patient who lacks the modality, not an average patient.
        stated = recorded.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        left_out = [Exclusion(self.name, f"column {name}", why) for name, why in unused.items()]
        left_out += [
            Exclusion(self.name, name, "every clinical value is missing") for name in ids.filter(~stated)["name"]
        ]
        recorded, items = (
            recorded.filter(stated),
            [Item(name, name, owner) for name, owner in ids.filter(stated).rows()],
        )

        variables: Variables = {
            column.name: sorted(column.drop_nulls().unique()) if column.dtype == pl.String else None
            for column in recorded
        }
        reading: dict[str, Any] = {
            "units": {variable.values.name: variable.unit for variable in chosen if variable.unit},
            "spellings": {variable.values.name: variable.spellings for variable in chosen if variable.spellings},
            "dash_is_negative": dash_is_negative,
        }
        stored = StoredMatrix(self.store, key_of("clinical", items, variables, reading, recorded.rows()))
        if not stored.exists():
            stored.write(Matrix(items, feature_names(variables), encode(recorded, variables)))
        as_recorded = self.store.ensure(self.store.path("clinical", stored.key), recorded.write_parquet)
        features = self.describe(stored)
        details = ClinicalDetails(variables, as_recorded, **reading)
        return replace(features, outputs=[*features.outputs, as_recorded], left_out=left_out, details=details)

    def recorded(self, features: FeatureSet[ClinicalDetails], samples: Samples) -> pl.DataFrame:
        """A row per sample and a column per variable, before encoding and imputation."""
        rows = {item.name: row for row, item in enumerate(features.items)}
        return pl.read_parquet(features.details.recorded, glob=False)[[rows[items[0]] for items in samples.items]]

    def closest_to_label(self, features: FeatureSet, samples: Samples, outcome: Outcome) -> dict[str, float]:
        recorded = self.recorded(features, samples).with_columns(pl.col(pl.String).fill_null(""))
        return {column.name: outcome.explained_by_variable(column.to_numpy(), samples.y) for column in recorded}

    def notes(self, features: FeatureSet[ClinicalDetails]) -> list[dict[str, Any]]:
        details = features.details
        gaps = pl.read_parquet(details.recorded, glob=False).null_count()
        return [
            {
                "variable": name,
                "taken as": _taken_as(levels, details.units.get(name)),
                "levels": some_of([level for level in levels or () if not is_concealed(level)], 10),
                "also written": some_of(f"{a} = {b}" for a, b in details.spellings.get(name, {}).items()),
                "gaps": gaps[name].item(),
            }
            for name, levels in details.variables.items()
        ]

    def units(self, features: FeatureSet[ClinicalDetails]) -> str:
        variables, units = features.details.variables, features.details.units
        return "; ".join(f"{name}: {_taken_as(levels, units.get(name))}" for name, levels in variables.items())

    def _where_dash_is_negative(self, recorded: pl.DataFrame, path: Path) -> list[str]:
        """The categories that have a negative level, and in which the table does not mark gaps with a dash."""
        categories = recorded.select(pl.col(pl.String))
        signed = [column for column in categories if "negative" in map(meaning, column.drop_nulls().unique())]
        if not signed:
            return []
        spec = self.spec
        rows = clinical_rows(path, spec.worksheet, spec.sample_column, spec.patient_column, keep=["-"])
        return [c.name for c in signed if "-" not in rows[c.name] or "+" in rows[c.name]]


def _taken_as(levels: list[str] | None, unit: str | None) -> str:
    if levels is not None:
        return f"category of {len(levels)} level{'s' * (len(levels) != 1)}"
    return f"amount in {unit}" if unit else "amount"
