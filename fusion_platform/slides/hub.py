"""Files from the Hugging Face hub, and what its refusals mean for the user."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from fusion_platform.core.errors import FusionError, SourceDown


class HubDown(FusionError, SourceDown):
    """The model hub cannot be reached, so an automatic refresh tries again."""


def hub_file(repository: str, *names: str) -> Path:
    """The first of the files `names` that the repository has, from the hub's cache on this machine."""
    repository, _, revision = repository.partition("@")
    try:
        return Path(hf_hub_download(repository, names[0], revision=revision or None))
    except EntryNotFoundError as error:
        if len(names) == 1 or _is_refusal(error):
            raise
    return hub_file(f"{repository}@{revision}", *names[1:])


@contextmanager
def explained(name: str, repository: str | None) -> Iterator[None]:
    """Turn any error in fetching or building the encoder `name` into one that says what to do."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it would log each of its retries
    try:
        yield
    except FusionError:
        raise
    except Exception as error:  # timm lets through any error of the hub client, its HTTP library or a constructor
        if repository and _is_refusal(error):
            raise FusionError(
                f"The Hugging Face hub refuses the weights of {name}. If the model is gated, accept its licence at "
                f"https://huggingface.co/{repository.partition('@')[0]}, and set HF_TOKEN to a token of that account "
                "which may read it. Otherwise check the name, or give the weights as a local file."
            ) from None
        if isinstance(error, LocalEntryNotFoundError):
            raise HubDown(
                f"The weights of {name} are not on this machine, and the Hugging Face hub cannot be reached. "
                "Connect and run again, or give them as a local file."
            ) from None
        raise FusionError(
            f"The encoder {name} could not be made: {in_brief(error)}\n"
            "Check its name and options. Without access to the Hugging Face hub, give its weights as a local file."
        ) from None


def in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


def _is_refusal(error: BaseException | None) -> bool:
    """The hub's client reports some refusals as a file that is missing from its cache, with the refusal as cause."""
    if error is None:
        return False
    return getattr(getattr(error, "response", None), "status_code", None) in (401, 403) or _is_refusal(error.__cause__)
