"""Where `fusion view` listens, for those who start it or link to it."""

import os

HOST, DEFAULT_PORT, PORT_VARIABLE = "127.0.0.1", 3100, "FUSION_VIEW_PORT"


def study_address(cancer_type: str) -> str:
    """The page of a study's patients."""
    return f"http://{HOST}:{os.environ.get(PORT_VARIABLE) or DEFAULT_PORT}/studies/{cancer_type}"
