"""The assets, and a job for each stage: one Dagster job cannot mix partition definitions."""

import dagster as dg

from fusion_platform.defs import upstream
from fusion_platform.defs.assets.table import ASSETS, SOURCE_ASSETS
from fusion_platform.workflows.freshness import STAGES

graph = dg.Definitions(
    assets=[*SOURCE_ASSETS, *ASSETS],
    jobs=[dg.define_asset_job(f"{stage}_stage", dg.AssetSelection.groups(stage)) for stage in STAGES],
    resources={"studies": upstream.studies},
    # The assets spread their own work over the cores; a process per step would only add start-up time.
    executor=dg.in_process_executor,
)
