"""The headings by which columns are known, in their `plain` spelling."""

ID_COLUMNS = ("sample_id", "patient_id")
"""What a table's id columns are called once it has been read."""

# Ids, from the most to the least telling.
SAMPLE_COLUMNS = ("sample_id", "sampleid", "sample", "sample_barcode", "bcr_sample_barcode", "sample_name")
PATIENT_COLUMNS = (
    *("patient_id", "patientid", "patient", "bcr_patient_barcode", "patient_barcode"),
    *("case_submitter_id", "submitter_id", "subject_id", "participant_id", "case_id"),
)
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
    *("label", "class", "target", "group", "condition", "batch", "site", "fold", "sample_type", "total"),
    *("note", "notes", "remark", "remarks", "comment", "comments"),
)
