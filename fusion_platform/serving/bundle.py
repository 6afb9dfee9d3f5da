"""Everything that a registered version needs to answer, as one folder."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import read_json, write_json
from fusion_platform.omics.cohort_shift import TrainingSummary
from fusion_platform.serving.familiarity import Familiarity
from fusion_platform.serving.fused_model import FusedModel

FORMAT_VERSION = 2
VERSION_FILE = "version.json"
"""Added once the registry has given the version its number."""


@dataclass(frozen=True)
class Intake:
    """How a modality's files are found and matched to samples; as on its `Modality`."""

    kind: str
    suffixes: list[str]
    pools: bool
    describes_patient: bool


@dataclass(frozen=True)
class Bundle:
    cancer_type: str
    synthetic: bool
    tumours_by_patient: bool
    intakes: dict[str, Intake]
    model: FusedModel
    familiarity: dict[str, Familiarity]
    """For the modalities that have features of their own, and enough patients."""
    blocked: str | None = None
    """The blocking checks that it failed, if any."""
    version: int | None = None
    ids_look_alike: bool = False
    """In training, a sample's id could also be another patient's."""
    summaries: dict[str, TrainingSummary] = field(default_factory=dict)
    """What a batch is corrected towards, for the modalities that can be."""

    def save(self, folder: Path) -> None:
        about = {
            "format": FORMAT_VERSION,
            "cancer_type": self.cancer_type,
            "synthetic": self.synthetic,
            "blocked": self.blocked,
            "tumours_by_patient": self.tumours_by_patient,
            "ids_look_alike": self.ids_look_alike,
            "intakes": {name: asdict(intake) for name, intake in self.intakes.items()},
        }
        write_json(folder / "about.json", about)
        for name, model in self.model.modalities.items():
            (folder / "files" / name).mkdir(parents=True)
            model.export(folder / "files" / name)
        parts = {"model": self.model, "familiarity": self.familiarity, "summaries": self.summaries}
        persistence.save(parts, folder / "parts.skops")

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        about = read_json(folder / "about.json")
        if about is None:
            raise FusionError(f"{folder} holds no model of fusion_platform.")
        if about.pop("format") > FORMAT_VERSION:
            raise FusionError("This model was saved by a newer version of fusion_platform. Upgrade.")
        about["intakes"] = {name: Intake(**intake) for name, intake in about["intakes"].items()}
        bundle = cls(**about, **persistence.load(folder / "parts.skops"), version=read_json(folder / VERSION_FILE))
        for name, model in bundle.model.modalities.items():
            model.attach(folder / "files" / name)
        return bundle

    def example(self) -> dict[str, object]:
        """A made-up sample."""
        given = {name: model.example() for name, model in self.model.modalities.items()}
        return {"sample_id": "synthetic-example"} | {name: raw for name, raw in given.items() if raw is not None}
