from fusion_platform.cli.parameters import OutFolder, StudyPath
from fusion_platform.core.errors import FusionError


def outlines(study: StudyPath, out: OutFolder) -> None:
    """Draw the tumour's outline and seeds on each radiograph. Nothing is trained."""
    import shutil

    from fusion_platform.pipeline.study_run import StudyRun
    from fusion_platform.study.loading import load_study

    run = StudyRun(load_study(study))
    modalities = run.of_family("radiographs")
    if not modalities:
        raise FusionError(f"{study} has no modality of the kind radiographs.")
    for modality in modalities:
        if out.resolve().is_relative_to(modality.spec.path):
            raise FusionError(f"{out} lies among the radiographs, where the pictures would be taken for more of them.")
        features, folder = run.features(modality.name), out / modality.name
        for name, overlay in features.details.items():
            target = folder / f"{name}.outline.jpg"
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(overlay, target)
        print(f"{modality.name}: {len(features.items)} pictures in {folder}")
        for exclusion in run.files[modality.name].left_out + features.left_out:
            print(f"  left out {exclusion.item}: {exclusion.reason}")
