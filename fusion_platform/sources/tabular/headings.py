"""The headings by which columns are known, in their `plain` spelling."""

ID_COLUMNS = ("sample_id", "patient_id")
"""What a table's id columns are called once it has been read."""

# Id columns, in order of preference.
SAMPLE_COLUMNS = ("sample_id", "sampleid", "sample", "sample_barcode", "bcr_sample_barcode", "sample_name")
USUAL_PATIENT_COLUMNS = (
    *("patient_id", "patientid", "patient", "bcr_patient_barcode", "patient_barcode"),
    *("case_submitter_id", "submitter_id", "subject_id", "participant_id", "case_id"),
)
PERSON_WORDS = ("patient", "subject", "participant", "donor", "individual", "person", "animal", "mouse", "case", "pat")
"""Alone, one of these may also head a category, such as case and control."""
_PERSONS = (*PERSON_WORDS, "pt", "subj", "usubj", "proband", "patienten", "paciente", "paziente")
_NUMBERS = ("id", "no", "nr", "num", "number", "nummer", "code", "identifier", "#")
PATIENT_COLUMNS = (
    *USUAL_PATIENT_COLUMNS,
    *(f"{who}{gap}{number}{dot}" for who in _PERSONS for number in _NUMBERS for gap in ("_", "") for dot in ("", "_")),
    *("subject", "participant", "donor", "individual", "animal", "mouse", "mrn"),
)
"""The patient headings that a matrix may have. In other tables `PATIENT_HEADINGS` count too."""
PATIENT_HEADINGS = frozenset(
    heading for who in _PERSONS for number in (*_NUMBERS, "n", "barcode") for heading in (who + number, number + who)
)
"""Rarer patient headings, in their `squeezed` spelling."""
PRIVATE_ID_HEADINGS = frozenset(
    [
        *("mrn", "patientmrn", "patientname", "fullname"),
        *(
            kind + number
            for kind in ("medicalrecord", "record", "hospital", "nhs", "chart")
            for number in _NUMBERS[1:5]
        ),
    ]
)
"""Also `squeezed`. These identify real people, so they are used as ids only if the study file says so."""
FEATURE_COLUMNS = (
    *("isoform_id", "gene_id", "geneid", "ensembl_id", "ensembl_gene_id", "mirna_id", "transcript_id"),
    *("probe_id", "probe", "id_ref", "hybridization_ref", "feature_id", "feature", "gene", "genes"),
)
SYMBOL_COLUMNS = ("hugo_symbol", "gene_name", "gene_symbol", "symbol", "hgnc_symbol", "external_gene_name")
ENTREZ_COLUMNS = ("entrez_gene_id", "entrez_id", "entrezid")
NAME_COLUMNS = (*SAMPLE_COLUMNS, *PATIENT_COLUMNS, *FEATURE_COLUMNS, *SYMBOL_COLUMNS, *ENTREZ_COLUMNS, "id", "name")

# Columns that describe a row of numbers. Were `label` or `batch` read as a gene, a model would learn from it.
DESCRIPTION_COLUMNS = (
    *("chr", "chrom", "chromosome", "start", "end", "strand", "length", "description", "gene_type", "gene_biotype"),
    *("chromosome_name", "seqnames", "start_position", "end_position", "gene_length", "entrezgene", "entrezgene_id"),
    *("label", "class", "target", "group", "condition", "batch", "site", "fold", "sample_type", "total"),
    *("note", "notes", "remark", "remarks", "comment", "comments"),
)
