"""A modality of any numeric features."""

from typing import Literal

from fusion_platform.study.fields import StudyPath
from fusion_platform.study.kinds.tables import GenesSpec
from fusion_platform.study.labels import Word, Words


class FeaturesSpec(GenesSpec):
    modality = "fusion_platform.modalities.table.features:Features"
    gdc_data = ("mutations", "copy_number", "copy_number_absolute", "copy_number_ascat2", "copy_number_wgs", "proteins")

    kind: Literal["table"]
    """Any numeric features, used as they come: a table, MAFs, or the GDC's copy number or protein files."""

    columns: Words | None = None
    """The features to use, as names or patterns such as `*_cnv`. Default: every numeric column."""

    exclude: Words | None = None
    """Names or patterns to leave out. Ids, personal data, sites, the labels and other outcomes always are."""

    samples_in: Literal["rows", "columns"] | None = None
    """Which way the table lies. Needed only where its ids and header cannot tell."""

    worksheet: Word | None = None
    """The sheet of an Excel file. Default: the first that has an id column."""

    sample_column: Word | None = None
    """The column of sample ids, where it has no usual name. The rows of one sample are averaged."""

    patient_column: Word | None = None
    """The column of patient ids, where it has no usual name."""

    sequenced: StudyPath | None = None
    """For MAFs at `path`: a table of the samples that were sequenced. Those with no variant get zeros."""
