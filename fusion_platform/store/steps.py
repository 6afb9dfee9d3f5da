"""A step names the file that it makes, so that finished work is never done again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from fusion_platform.core.errors import FusionError
from fusion_platform.execution import in_processes
from fusion_platform.store.objects import Store


class Stored(Protocol):
    """A step, or a modality's features."""

    @property
    def outputs(self) -> list[Path]: ...


@dataclass(frozen=True)
class Step:
    """One file of the store, with the means to make it. Its name is the hash of all that it depends on."""

    store: Store
    path: Path
    write: Callable[[Path], object]
    """Writes the file at the path given, and runs any of `needs` that is unfinished. Must pickle."""
    needs: Sequence[Stored] = field(compare=False, repr=False)
    """All that `write` reads from the store. A test holds this against what it reads, and the assets against this."""
    about: str
    """Whose work this is, for error messages: `rna, fold 3`."""
    memory: int = 0
    """About how many bytes it holds at its peak, so that not too many run at once."""

    @property
    def outputs(self) -> list[Path]:
        return [self.path]

    def run(self) -> Path:
        """The file, written now unless it is there."""
        try:
            return self.store.ensure(self.path, self.write)
        except StepError:
            raise
        except FusionError as error:
            raise StepError(f"{self.about}: {error}") from None


class StepError(FusionError):
    """An error whose message already names its step."""


def complete(steps: Sequence[Step], description: str, *, gpu: bool = False) -> list[Path]:
    """Run the unfinished steps in parallel, and return all the files. With `gpu`, they take turns on each GPU."""
    unfinished = {step.path: step for step in steps if not step.store.has(step.path)}
    memory = max((step.memory for step in unfinished.values()), default=0)
    in_processes(Step.run, list(unfinished.values()), description, gpu=gpu, memory=memory)
    return [step.path for step in steps]
