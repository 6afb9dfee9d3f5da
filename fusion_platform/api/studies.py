"""`run` and `check`: the two commands, for a script or a notebook."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from fusion_platform.api.dictionaries import has_frames, naming_frames, study_of
from fusion_platform.api.results import Blocked, Checked, Result
from fusion_platform.core.errors import FusionError
from fusion_platform.core.files import atomic
from fusion_platform.core.home import writable_home
from fusion_platform.defs.running import run_study
from fusion_platform.store.lease import leased
from fusion_platform.store.objects import Store
from fusion_platform.study.loading import StudyFile, check_claim, load_study

Given = str | os.PathLike[str] | Mapping[str, Any]


def run(study: Given) -> Result:
    """Run a study as `fusion run` does, and return its results. Only what is missing or stale is computed.

    `study` is the path of a study file, or a dictionary shaped like one, in which any path of a table may be a pandas
    or Polars frame or an AnnData. If the audit finds a fault in the data, the error has the results as its `result`.
    """
    with _opened(study) as study_file:
        if isinstance(study, Mapping):
            _keep(study_file)
        run_study(study_file)
        result = Result(study_file.study)
    if result.faults:
        raise Blocked(result)
    return result


def check(study: Given) -> Checked:
    """Validate a study as `fusion check` does, and return who is in it and what is left out. Nothing is trained."""
    from fusion_platform.pipeline.preview import Preview
    from fusion_platform.workflows.checking import describe

    with _opened(study) as study_file:
        preview, lines = Preview(study_file), []
        try:
            for line in describe(preview):
                lines.append(line)
        except FusionError as error:  # what was left out is usually why there is too little
            raise FusionError("\n".join([str(error), *lines]).strip()) from None
        return Checked.of(preview, lines)


@contextmanager
def _opened(study: Given) -> Iterator[StudyFile]:
    """A user's mistake leaves the block as its message, without the traceback of all that led to it."""
    if not isinstance(study, str | os.PathLike | Mapping):
        raise FusionError(f"A study is the path of its file, or a dictionary, not a {type(study).__name__}.")
    writable_home()
    try:
        with leased(Store.open()):
            opening = study_of(study) if isinstance(study, Mapping) else nullcontext(load_study(Path(study)))
            with opening as study_file:
                yield study_file
    except FusionError as error:
        raise FusionError(naming_frames(str(error))) from None


def _keep(study_file: StudyFile) -> None:
    """Save a dictionary as a study file, for the web UI and the daemon to run, unless they would lack its frames."""
    check_claim(study_file)
    if has_frames(study_file):
        study_file.path.unlink(missing_ok=True)
    else:
        with atomic(study_file.path) as temporary:
            temporary.write_text(study_file.text, encoding="utf-8")
