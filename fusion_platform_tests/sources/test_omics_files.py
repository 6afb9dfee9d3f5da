import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.omics import matrix_parsing, regular_matrix
from fusion_platform.sources.omics.count_template import CountTemplate
from fusion_platform.sources.omics.matrices import read_omics
from fusion_platform.sources.source_files import SourceFile
from fusion_platform.sources.tabular.table_finder import open_grid
from fusion_platform_tests.support.saving import WAYS, as_text, write

GENES_IN_ROWS = [["gene", "007", "S2", "S3"], ["TP53", 1.5, 2.25, 3.0], ["EGFR", 4.0, 0.5, 6.75]]
SAMPLES_IN_ROWS = [["sample_id", "TP53", "EGFR"], ["007", 1.5, 4.0], ["S2", 2.25, 0.5], ["S3", 3.0, 6.75]]
STAR = (
    "# gene-model: GENCODE v36\n"
    "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded\n"
    "N_unmapped\t\t\t123456789\t1\t1\t\n"
    "ENSG00000000003.15\tTSPAN6\tprotein_coding\t{0}\t1\t2\t0.5\n"
    "ENSG00000002586.20\tCD99\tprotein_coding\t{1}\t3\t4\t1.5\n"
    "ENSG00000002586.20_PAR_Y\tCD99\tprotein_coding\t0\t0\t0\t0.0\n"
)


def read(*paths, root=None, **options):
    return read_omics([SourceFile(str(p.relative_to(root or p.parent)), p, 0, None) for p in paths], **options)


def contents(matrix):
    rows = zip(matrix.items, matrix.values.tolist(), strict=True)
    return {item.source_id: dict(zip(matrix.features.tolist(), row, strict=True)) for item, row in rows}


@pytest.mark.parametrize("rows", [GENES_IN_ROWS, SAMPLES_IN_ROWS], ids=["genes in rows", "samples in rows"])
@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_matrix(tmp_path, way, rows):
    assert contents(read(WAYS[way](tmp_path, rows))) == {
        "007": {"TP53": 1.5, "EGFR": 4.0},
        "S2": {"TP53": 2.25, "EGFR": 0.5},
        "S3": {"TP53": 3.0, "EGFR": 6.75},
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sample\tTCGA-05-4244-01\tb\nTP53\t1\t2\n", {"TCGA-05-4244-01": {"TP53": 1}, "b": {"TP53": 2}}),
        (",ENSG00000000003.15\na,1\nb,2\n", {"a": {"ENSG00000000003": 1}, "b": {"ENSG00000000003": 2}}),
        ('"","sample_id","TP53"\n"1","a",5\n"2","b",6\n', {"a": {"TP53": 5}, "b": {"TP53": 6}}),
        ("TP53,label,sample_id\n5,1,a\n6,0,b\n", {"a": {"TP53": 5}, "b": {"TP53": 6}}),
        (
            "Hugo_Symbol\tEntrez_Gene_Id\ta\nTP53\t7157\t1\n\t10357\t2\nTP53\t99\t3\n",
            {"a": {"TP53": 1, "entrez:10357": 2, "TP53#2": 3}},
        ),
        (
            "# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t/x/a.sorted.bam\t"
            "/x/b/Aligned.sortedByCoord.out.bam\nG1\t1;1\t5;9\t7;12\t+;+\t7\t10\t20\n",
            {"a": {"G1": 10}, "b": {"G1": 20}},
        ),
        (
            "Hybridization REF\ta\tb\ngene_id\tnormalized_count\tnormalized_count\nTP53|7157\t1\t2\n",
            {"a": {"TP53|7157": 1}, "b": {"TP53|7157": 2}},
        ),
    ],
    ids=["Xena", "pandas", "R", "a label column", "cBioPortal", "featureCounts", "Firehose"],
)
def test_matrices_as_tools_write_them(tmp_path, text, expected):
    assert contents(read(write(tmp_path / "m.txt", text))) == expected


@pytest.mark.parametrize("separator", "\t,")
def test_lists_within_cells_are_not_taken_for_columns(tmp_path, separator):
    rows = [[f"G{count}", *[";".join("1" * count)] * 4, 9, count, 0] for count in (30, 5, 5, 5)]
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", "a.bam", "b.bam"]
    assert read(write(tmp_path / "m.txt", as_text([header, *rows], separator))).values[0].tolist() == [30, 5, 5, 5]


def test_samples_in_settles_which_way_a_matrix_lies(tmp_path):
    path = write(tmp_path / "m.csv", ",x,y\na,1,2\nb,3,4\nc,5,6\n")
    assert list(contents(read(path))) == ["x", "y"]
    assert list(contents(read(path, samples_in="rows"))) == ["a", "b", "c"]


def test_a_matrix_keeps_summary_rows_apart_and_names_empty_samples(tmp_path):
    matrix = read(write(tmp_path / "m.csv", "gene,a,b,c\nG1,1,,3\n__no_feature,7,,9\nG2,4,NA,6\n"))
    assert contents(matrix) == {"a": {"G1": 1, "G2": 4}, "c": {"G1": 3, "G2": 6}}
    assert matrix.summaries == [{"__no_feature": 7}, {"__no_feature": 9}]
    assert [(exclusion.item, exclusion.reason) for exclusion in matrix.left_out] == [("b", "it has no values")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,a,b\nTP53,1,2\n1-Mar,3,4\n2-Sep,3,4\n", "turned into dates: 1-Mar, 2-Sep"),
        ("gene,a,b\nTP53,1,2\nEGFR,1,2\n44256,3,4\n", "turned into dates: 44256"),
        ("gene,a,b\nTP53,1,2\nEGFR,3,low\n", "line 3, column 'b': 'low' is not a number"),
        ("gene,a,b\nTP53,1,2\nEGFR,3", "line 3 has fewer cells"),
        ("gene,a,A\nTP53,1,2\n", "repeats the samples A"),
        ("gene,a,b\nTP53,1,2\n,3,4\n", "feature number 2 has values but no name"),
        ("gene;a;b\nTP53;1.200;350\n", "'1.200' may have decimals or thousands"),
        ("gene,a,b\n", "no values"),
    ],
)
def test_a_doubtful_matrix_is_refused_with_the_place(tmp_path, text, message):
    with pytest.raises(FusionError, match=message):
        read(write(tmp_path / "m.csv", text))


@pytest.mark.parametrize("last", ["0.5", "0,5", "NA"])
@pytest.mark.parametrize("name", ["m.tsv", "m.tsv.gz"])
def test_a_long_matrix_is_read_alike_by_both_routes(tmp_path, monkeypatch, last, name):
    monkeypatch.setattr("fusion_platform.sources.tabular.text_files._BLOCK_BYTES", 4000)
    monkeypatch.setattr(matrix_parsing, "_CELLS_PER_BLOCK", 700)
    values = np.random.default_rng(0).integers(0, 64, (900, 3)) / 64
    rows = [[f"cg{number:08}", *row] for number, row in enumerate(values.tolist())]
    rows[-1][-1], values[-1, -1] = last, np.nan if last == "NA" else 0.5
    text = as_text([["probe", "a", "b", "c"], *rows], "\t")
    np.testing.assert_array_equal(read(write(tmp_path / name, text)).values, values.T)
    with pytest.raises(FusionError, match="line 901 has fewer cells"):
        read(write(tmp_path / name, text.rpartition("\t")[0]))
    for module in (matrix_parsing, regular_matrix):
        monkeypatch.setattr(module, "MAX_MATRIX_VALUES", 2000)
    with pytest.raises(FusionError, match="over 2,000 values"):
        read(write(tmp_path / name, text))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", ["m [1].csv", "m.csv.gz"])
def test_what_programs_write_takes_the_quick_route(tmp_path, end, name):
    lines = ["# by R", '"gene","a","b","note"', '"TP53",,-1.5e-3,', "Süd,NA,12,x", "EGFR,NaN,0.12345678901234567,y"]
    grid = open_grid(write(tmp_path / name, end.join(lines)))
    text, values = regular_matrix.read_regular(grid, {0: "gene", 3: "note"})
    assert text.rows() == [("TP53", ""), ("Süd", "x"), ("EGFR", "y")]
    np.testing.assert_array_equal(values, np.float32([[np.nan, -1.5e-3], [np.nan, 12], [np.nan, 0.12345678901234567]]))


@pytest.mark.parametrize("rows", [b"A,1\nB,1,2,3", b'"A,B",1', b"A,1,inf", b"A,1,NO", b"Total,1,2", b"\xfc,1,2"])
def test_the_quick_route_declines_anything_irregular(tmp_path, rows):
    grid = open_grid(write(tmp_path / "m.csv", "gene,a,b\nG,1,2\n"))
    grid.path.write_bytes(grid.path.read_bytes() + rows)
    assert regular_matrix.read_regular(grid, {0: "gene"}) is None


@pytest.mark.parametrize(
    ("ending", "text", "feature", "units", "unassigned"),
    [
        (".rna_seq.augmented_star_gene_counts.tsv", STAR.replace("{1}", "9"), "ENSG00000000003", "counts", 123456789),
        (
            ".htseq.counts.gz",
            "ENSG00000000003.13\t{0}\n__no_feature\t4\n__ambiguous\t1\n",
            "ENSG00000000003",
            "counts",
            5,
        ),
        ("_ReadsPerGene.out.tab", "N_unmapped\t2\t2\t2\nN_noFeature\t3\t9\t9\nG1\t{0}\t0\t1\n", "G1", "counts", 5),
        ("/QC.geneCounts.formatted.for.DESeq.txt.gz", "G1\t{0}\nno_feature\t4\nambiguous\t1\n", "G1", "counts", 5),
        ("/QC.geneCounts.txt.gz", "GENEID\tCOUNT\tCOUNT_CDS\nG1\t{0}\t1\n_total_no_feature\t5\t0\n", "G1", "counts", 5),
        (".mirnas.quantification.txt", "miRNA_ID\tread_count\tcross-mapped\nmir-1\t{0}\tN\n", "mir-1", "counts", 0),
        (".genes.results", "gene_id\ttranscript_id(s)\texpected_count\nG1\tT1,T2\t{0}.00\n", "G1", "counts", 0),
        (".isoforms.results", "transcript_id\tgene_id\texpected_count\nT1\tG1\t{0}.00\n", "T1", "counts", 0),
        (".rsem.genes.normalized_results", "gene_id\tnormalized_count\nA|1\t{0}.0\n", "A|1", "linear", 0),
        (".exon_quantification.txt", "exon\traw_counts\tRPKM\nchr1:1-9:+\t{0}\t0.1\n", "chr1:1-9:+", "counts", 0),
        (".junction_quantification.txt", "junction\traw_counts\n1:+,9:+\t{0}\n1:+,9:+\t1\n", "1:+,9:+", "counts", 0),
        ("_counts.txt", "Geneid\tChr\tStart\tEnd\tStrand\tLength\tx.bam\nG1\t1\t1\t9\t+\t9\t{0}\n", "G1", "counts", 0),
        ("/quant.sf", "Name\tLength\tTPM\tNumReads\nT1\t9\t0.1\t{0}\n", "T1", "counts", 0),
    ],
    ids=lambda value: value if str(value)[0] in "._/" else "",
)
def test_each_format_of_one_samples_counts(tmp_path, ending, text, feature, units, unassigned):
    counts = {"007": 7, "S2": 1200, "S3": 0}
    matrix = read(*(write(tmp_path / f"{name}{ending}", text.format(n)) for name, n in counts.items()), root=tmp_path)
    assert {name: values[feature] for name, values in contents(matrix).items()} == counts
    assert (matrix.units, matrix.left_out) == (units, [])
    assert sum((matrix.summaries or [{}])[-1].values()) == unassigned


def test_star_files_keep_par_y_and_offer_their_other_columns(tmp_path):
    paths = [write(tmp_path / f"{name}.tsv", STAR.format(5, 6)) for name in "ab"]
    matrix = read(*paths)
    assert matrix.features.tolist() == ["ENSG00000000003", "ENSG00000002586", "ENSG00000002586_PAR_Y"]
    assert matrix.symbols.tolist() == ["TSPAN6", "CD99", "CD99"]
    assert read(*paths, column="stranded_second").values.tolist() == [[2, 4, 0]] * 2
    assert read(*paths, column="tpm_unstranded").units == "linear"


def test_count_files_in_another_order_or_resaved_are_lined_up(tmp_path):
    lines = STAR.format(7, 8).splitlines(keepends=True)
    texts = [
        STAR.format(5, 6),
        "".join([*lines[:3], lines[4], lines[3], lines[5]]),
        STAR.format(1, 2).replace("\t", ";"),
    ]
    matrix = read(*(write(tmp_path / f"{number}.tsv", text) for number, text in enumerate(texts)))
    assert matrix.values.tolist() == [[5, 6, 0], [7, 8, 0], [1, 2, 0]]


def test_an_unreadable_count_file_is_left_out_and_a_short_or_foreign_one_stops_the_run(tmp_path):
    good, whole = write(tmp_path / "a.tsv", STAR.format(5, 6)), STAR.format(7, 8)
    matrix = read(good, write(tmp_path / "b.tsv", STAR.format("x", 6)), write(tmp_path / "README.txt", "Counts\n"))
    assert [exclusion.item for exclusion in matrix.left_out] == ["b.tsv", "README.txt"]
    assert "'x' is not a number" in matrix.left_out[0].reason
    with pytest.raises(FusionError, match=r"a\.tsv lists 3 features and b\.tsv 2"):
        read(good, write(tmp_path / "b.tsv", whole[: whole.rindex("ENSG")]))
    with pytest.raises(FusionError, match=r"cannot mix .* `pattern`"):
        read(good, write(tmp_path / "b.tsv", "miRNA_ID\tread_count\nmir-1\t3\n"))


def test_a_junction_that_a_file_does_not_list_has_no_reads(tmp_path):
    header = "#chromosome intron_start intron_end strand intron_motif annotation n_unique_map n_multi_map overhang\n"
    first = write(tmp_path / "a.SJ.out.tab", "chr1 10 90 1 1 1 5 0 30\nchr2 10 90 2 2 1 6 0 30\n".replace(" ", "\t"))
    second = write(tmp_path / "b.tsv.gz", (header + "chr2 10 90 2 2 1 8 0 30\n").replace(" ", "\t"))
    assert contents(read(first, second)) == {
        "a": {"chr1:10:90:1": 5, "chr2:10:90:2": 6},
        "b": {"chr1:10:90:1": 0, "chr2:10:90:2": 8},
    }


def test_betas_of_two_platforms_keep_their_common_probes(tmp_path):
    older = write(tmp_path / "a.txt", "cg00000029\tNA\ncg00000108\t0.25\ncg00000109\t0.5\n")
    epic_v2 = write(tmp_path / "b.txt", "cg00000108_TC21\t0.5\ncg00000029_TC21\t0.125\ncg00000108_BC22\t1\n")
    matrix = read(older, epic_v2)
    assert (matrix.units, matrix.features.tolist()) == ("beta", ["cg00000029", "cg00000108"])
    np.testing.assert_array_equal(matrix.values, [[np.nan, 0.25], [0.125, 0.75]])
    assert "only the 2 that every file lists" in matrix.left_out[0].reason


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.integers(0, 10**12).map(str) | st.text("019.- e:\r", max_size=10), min_size=2, max_size=2))
def test_the_template_reads_whole_numbers_and_declines_all_else(cells):
    template = CountTemplate.of(STAR.format(1, 1).encode(), header_lines=2, rows=4, column=3)
    counts = template.read(STAR.format(*cells).encode())
    if all(map(str.isdigit, cells)):
        assert counts.tolist() == [123456789, *map(int, cells), 0]
    else:
        assert counts is None


@pytest.mark.parametrize(("old", "new"), [("00003.15", "00004.15"), ("TSPAN6", "T6"), ("v36", "v37"), ("0.0\n", "0")])
def test_the_template_declines_a_file_with_other_text(old, new):
    template = CountTemplate.of(STAR.format(1, 1).encode(), header_lines=2, rows=4, column=3)
    assert template.read(STAR.format(1, 1).replace(old, new).encode()) is None


@pytest.mark.parametrize(
    ("pattern", "features", "column"),
    [
        ("star/*/*", 60660, "unstranded"),
        ("htseq/*/*", 60483, "column_1"),
        ("rsem/*genes.results", 20531, "raw_count"),
        ("rsem/*isoforms.results", 73599, "raw_count"),
    ],
)
def test_real_count_files_agree_with_a_plain_reading(reference, pattern, features, column):
    paths = sorted(reference.glob(f"gdc/{pattern}")) * 2
    matrix = read(*paths)
    assert matrix.values.shape == (len(paths), features)
    options = {"separator": "\t", "comment_prefix": "#", "has_header": "htseq" not in pattern}
    table = pl.read_csv(paths[-1], **options, infer_schema_length=None)
    genes = table.filter(~pl.first().str.contains("^(N_|__)"))
    expected = genes[column] if options["has_header"] else genes.to_series(1)
    np.testing.assert_array_equal(matrix.values[-1], expected.cast(pl.Float32))


@pytest.mark.parametrize(("end", "last"), [("\n", "Total\t2214\n"), ("\n", "   \n"), ("\t\n", "")])
def test_a_count_file_that_was_edited_gains_no_gene(tmp_path, end, last):
    paths = [write(tmp_path / f"{name}.tsv", f"G1\t980{end}G2\t1234{end}{last}") for name in "ab"]
    assert contents(read(*paths))["b"] == {"G1": 980, "G2": 1234}


def test_a_count_with_a_thousands_point_is_no_fraction(tmp_path):
    with pytest.raises(FusionError, match="may have decimals or thousands"):
        read(*(write(tmp_path / f"{name}.tsv", "G1\t980\nG2\t1.234\n") for name in "ab"))


def test_a_first_probe_with_no_value_is_no_header(tmp_path):
    paths = [write(tmp_path / f"{name}.txt", "cg00000029\tNaN\ncg00000108\t0.25\n") for name in "ab"]
    assert read(*paths).features.tolist() == ["cg00000029", "cg00000108"]


def test_a_first_gene_with_an_odd_count_is_no_header(tmp_path):
    paths = [write(tmp_path / f"{name}.txt", "ENSG00000000003\t1 090\nENSG00000000005\t7\n") for name in "ab"]
    assert read(*paths).values.tolist() == [[1090, 7]] * 2


def test_record_numbers_group_a_matrixs_samples_without_being_kept(tmp_path):
    (tmp_path / "m.csv").write_text("sample_id,MRN,A,B\nS1,7001234,1.5,2\nS2,7001234,2.5,3\nS3,7005678,3.5,1\n")
    assert [item.patient_id for item in read(tmp_path / "m.csv").items] == ["S1", "S1", "S3"]
