from fusion_platform.cli.parameters import StudyPath
from fusion_platform.core.home import writable_home


def run(study: StudyPath) -> None:
    """Run a study, and print its results.

    Only what is missing or stale is computed.
    """
    from fusion_platform.cli.summary import print_summary
    from fusion_platform.core.progress import console
    from fusion_platform.study.loading import load_study, record
    from fusion_platform.workflows import freshness

    writable_home()
    study_file = load_study(study)
    record(study_file)
    freshness.poll(study_file.study)
    key, fingerprint = study_file.study.cancer_type, freshness.fingerprint(study_file.study)
    if all(freshness.is_current(key, stage, fingerprint) for stage in freshness.STAGES):
        console.print(f"{key}: everything is up to date")
    else:
        import scipy.special  # noqa: F401  # first, since skops searches all earlier modules for each of its functions

        from fusion_platform.defs.instance import open_instance
        from fusion_platform.defs.launch import launch

        with open_instance(captures_output=False) as instance:
            launch(study_file, instance, console.print)
    print_summary(key, study_file.study.note)
