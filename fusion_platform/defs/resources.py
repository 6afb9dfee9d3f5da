"""What the assets of one launch share."""

from pathlib import Path
from typing import TYPE_CHECKING

from fusion_platform.core.files import write_json
from fusion_platform.store.lease import piecemeal_mark
from fusion_platform.study.loading import StudyFile, load_recorded
from fusion_platform.workflows import freshness

if TYPE_CHECKING:
    from fusion_platform.pipeline.results.tables import Results
    from fusion_platform.pipeline.study_run import StudyRun

FINGERPRINT_TAG = "fusion/fingerprint"
"""On a materialization or a requested run: the state of the sources that it was made from, or for."""


class Studies:
    """Opens each study once, so that all assets of a launch see the same settings and files."""

    def __init__(self, *study_files: StudyFile) -> None:
        self._files = {study_file.study.cancer_type: study_file for study_file in study_files}
        self._results: dict[str, Results] = {}
        self._fingerprints: dict[str, str] = {}
        self.outputs: list[Path] = []
        """The files that the assets have made or found."""

    def results(self, cancer_type: str) -> "Results":
        # Imported here so that loading the definitions stays quick.
        from fusion_platform.pipeline.results.tables import Results
        from fusion_platform.pipeline.study_run import StudyRun

        if cancer_type not in self._results:
            study_file = self._files.get(cancer_type) or load_recorded(cancer_type)
            # Only a launch lists its outputs, so mark the study, or `fusion gc` would remove this work.
            if cancer_type not in self._files and not piecemeal_mark(cancer_type).exists():
                write_json(piecemeal_mark(cancer_type), True)
            self._results[cancer_type] = Results(StudyRun(study_file))
        return self._results[cancer_type]

    def run(self, cancer_type: str) -> "StudyRun":
        return self.results(cancer_type).run

    def fingerprint(self, cancer_type: str) -> str:
        """That of the study's sources when it was first asked for."""
        if cancer_type not in self._fingerprints:
            self._fingerprints[cancer_type] = freshness.fingerprint(self.run(cancer_type).study)
        return self._fingerprints[cancer_type]
