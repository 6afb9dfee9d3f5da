"""A step names the file that it makes, so that finished work is never done again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import in_processes
from fusion_platform.store.objects import Store


@dataclass(frozen=True)
class Step:
    store: Store
    path: Path
    write: Callable[[Path], object]
    """Must pickle. It runs the steps that it depends on."""
    about: str
    """Whose work this is, for error messages: `rna, fold 3`."""
    memory: int = 0
    """About how many bytes it holds at its peak, so that not too many run at once."""

    def run(self) -> Path:
        try:
            return self.store.ensure(self.path, self.write)
        except StepError:
            raise
        except FusionError as error:
            raise StepError(f"{self.about}: {error}") from None


class StepError(FusionError):
    """Already says where it happened."""


def complete(steps: Sequence[Step], description: str, *, gpu: bool = False) -> list[Path]:
    """Run the unfinished steps in parallel. With `gpu`, they take turns on each GPU that there is."""
    unfinished = {step.path: step for step in steps if not step.store.has(step.path)}
    memory = max((step.memory for step in unfinished.values()), default=0)
    in_processes(Step.run, list(unfinished.values()), description, gpu=gpu, memory=memory)
    return [step.path for step in steps]
