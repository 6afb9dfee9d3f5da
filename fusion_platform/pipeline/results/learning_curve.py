"""The fused model, refitted on shares of each split's training patients and scored on its held-out ones."""

from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fusion_platform.core.errors import FusionError, some_of
from fusion_platform.evaluation.across_studies import shared_weights, with_training_noise
from fusion_platform.evaluation.bootstrap import estimate
from fusion_platform.evaluation.estimates import FUSED
from fusion_platform.evaluation.splits import by_lot, hold_out
from fusion_platform.outcomes.base import FEWEST_PATIENTS
from fusion_platform.pipeline.cohort.splitting import Split
from fusion_platform.pipeline.results.evaluating import Evaluation
from fusion_platform.pipeline.training.fusing import Fusing
from fusion_platform.store.tables import SCHEMAS

SCHEME = "curve"


class LearningCurve:
    """Its splits are not among the run's, so asking for it changes no other fit or figure."""

    def __init__(self, fusing: Fusing) -> None:
        self.fusing, self.run = fusing, fusing.run
        self.shares = sorted(set(self.run.study.evaluation.learning_curve or ()) - {1})

    @cached_property
    def splits(self) -> list[Split]:
        return [smaller for by_fold in self._by_share.values() for smaller in by_fold.values()]

    def within(self, splits: list[Split]) -> list[Split]:
        """The curve's splits that come from these."""
        return [by_fold[split] for by_fold in self._by_share.values() for split in splits if split in by_fold]

    def make(self, splits: list[Split]) -> list[Path]:
        """Fit and score some of the curve's splits, in parallel, and return all the files that they rest on."""
        if not splits:
            return []
        run, fusing, made = self.run, self.fusing, []
        inner = fusing.new_inner_splits(splits)
        for name, trainer in run.trained.items():
            made += trainer.fit_all(run.folds(name, splits + inner * (trainer in fusing.refitted())))
        made += fusing.score(splits) + [step.run() for step in fusing.joint_models(splits)]
        return made + [step(split).run() for split in splits for step in (fusing.fitted, fusing.predictions)]

    def figures(self, evaluation: Evaluation) -> pl.DataFrame:
        """A row per share, and last one for all patients, as in the `learning_curve` view. None unless asked for."""
        outcome, schema, tables = self.run.outcome, SCHEMAS["learning_curve"], self._predictions(evaluation)
        if not tables or tables[0].is_empty():
            return pl.DataFrame(schema=schema)
        weights = shared_weights(evaluation.scorer, tables)
        draws = [outcome.primary_draws(rows, own) for rows, own in zip(tables, weights, strict=True)]
        trained = [*(by_fold.values() for by_fold in self._by_share.values()), self._whole]
        found = []
        for share, splits, own in zip([*self._by_share, 1.0], trained, draws, strict=True):
            patients = np.mean([self.run.cohort.of_patients(split.train)["person"].n_unique() for split in splits])
            row = {"share": share, "patients": round(patients), "metric": outcome.primary} | estimate(own)
            if share < 1:
                gain = estimate(with_training_noise(draws[-1] - own, len(self._whole)))
                row |= {"gain": gain["value"], "gain_low": gain["low"], "gain_high": gain["high"]}
            found.append(row)
        return pl.DataFrame(found, schema)

    def _predictions(self, evaluation: Evaluation) -> list[pl.DataFrame]:
        """The fused model's at each share and then on all patients, for the samples that all of them scored."""
        if not self.shares:
            return []
        if not all(self.run.store.has(self.fusing.predictions(split).path) for split in self.splits):
            self.make(self.splits)
        whole, keys = evaluation.fused(), ["fold", "sample_id"]
        tables = [
            pl.concat(
                pl.read_parquet(self.fusing.predictions(smaller).run(), glob=False).with_columns(
                    fold=pl.lit(split.name)
                )
                for split, smaller in by_fold.items()
            ).filter(model=FUSED)
            for by_fold in self._by_share.values()
        ]
        for rows in tables:  # a small share may leave a modality with nothing to learn from
            whole = whole.join(rows, on=keys, how="semi", maintain_order="left")
        return [*(whole.select(*keys, "stratum").join(rows, on=keys, maintain_order="left") for rows in tables), whole]

    @property
    def _whole(self) -> list[Split]:
        return [split for split in self.run.own_splits if split.test]

    @cached_property
    def _by_share(self) -> dict[float, dict[Split, Split]]:
        if self.shares and self.run.tied_to_folds:
            raise FusionError(
                f"evaluation.learning_curve: the scores of {some_of(self.run.tied_to_folds)} came with their folds, "
                "and cannot be refitted on fewer patients. Take the key out."
            )
        return {share: {split: self._smaller(split, share) for split in self._whole} for share in self.shares}

    def _smaller(self, split: Split, share: float) -> Split:
        """That share of each group's people. A split's order of people is fixed, so a larger share holds a smaller."""
        samples, order = self.run.cohort.of_patients(split.train), by_lot(f"{self.run.study.seed}, curve {split.name}")
        people = hold_out(samples["group"], samples["person"], share, order, FEWEST_PATIENTS)
        train = frozenset(samples.filter(pl.col("person").is_in(list(people)))["patient_id"])
        return Split(SCHEME, f"{split.name} at {100 * share:g}% of its patients", split.partition, train, split.test)
