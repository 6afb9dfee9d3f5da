"""What `workspace.yaml` loads."""

import dagster as dg

from fusion_platform.core.collector import collect_fully_seldom
from fusion_platform.defs import graph, jobs, refresh

collect_fully_seldom()  # the web UI's runs load this, and not the command line

defs = dg.Definitions.merge(
    graph.graph,
    dg.Definitions(
        jobs=[jobs.demo, jobs.study, jobs.check_study_files, jobs.forget_study],
        schedules=[refresh.poll_gdc],
        sensors=[refresh.watch_studies],
    ),
)
