"""Spreads independent tasks over the local cores, or over the Dask cluster that FUSION_CLUSTER names."""

from fusion_platform.execution.process import Lost, watched
from fusion_platform.execution.settings import worker_count
from fusion_platform.execution.spreading import guarded, guarded_here, in_processes, in_threads, largest_first

__all__ = ["Lost", "guarded", "guarded_here", "in_processes", "in_threads", "largest_first", "watched", "worker_count"]
