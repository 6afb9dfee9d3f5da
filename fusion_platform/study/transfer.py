"""The `[transfer]` table."""

from pydantic import Field

from fusion_platform.study.fields import Section
from fusion_platform.study.labels import Words


class TransferSpec(Section):
    donors: Words = Field(alias="from")
    """The keys of survival studies that have been run in this home. Modalities meet by name."""
