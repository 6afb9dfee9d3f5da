"""The assets, and a job for each stage: one Dagster job cannot mix partition definitions."""

import dagster as dg

from fusion_platform.core.home import STAGES
from fusion_platform.defs import upstream
from fusion_platform.defs.assets.table import ASSETS, SOURCE_ASSETS

_STAGE_JOBS = {
    "cohort": "A study's first stage: reads its files, extracts their features and splits its patients into folds.",
    "folds": "A study's second stage: fits and scores every model, fold by fold.",
    "report": "A study's last stage: writes the report, registers the model and judges it for promotion.",
}

graph = dg.Definitions(
    assets=[*SOURCE_ASSETS, *ASSETS],
    jobs=[
        dg.define_asset_job(
            f"{stage}_stage",
            dg.AssetSelection.groups(stage).without_checks(),  # the assets report them: see assets/checks.py
            description=f"{_STAGE_JOBS[stage]} The job `study` runs all three.",
        )
        for stage in STAGES
    ],
    resources={"studies": upstream.studies},
    # The assets spread their own work over the cores; a process per step would only add start-up time.
    executor=dg.in_process_executor,
)
