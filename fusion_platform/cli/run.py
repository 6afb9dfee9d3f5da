from fusion_platform.cli.parameters import StudyPath
from fusion_platform.core.home import writable_home


def run(study: StudyPath) -> None:
    """Run a study, and print its results.

    Only what is missing or stale is computed.
    """
    from fusion_platform.cli.summary import print_summary
    from fusion_platform.defs.running import run_study
    from fusion_platform.study.loading import load_study

    writable_home()
    study_file = load_study(study)
    run_study(study_file)
    print_summary(study_file.study.cancer_type, study_file.study.note)
