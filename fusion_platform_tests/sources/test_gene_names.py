import numpy as np
import polars as pl
import pytest

from fusion_platform import FusionError
from fusion_platform.sources.omics.gene_names import match_features

SPELLINGS = {
    "symbols": ["TP53", "KRT5", "NKX2-1"],
    "typed or former symbols": [" tp53", "Krt5", "TITF1"],
    "ensembl": ["ENSG00000141510.17", "ENSG00000186081", "ENSG00000136352.3"],
    "entrez": ["7157", "3852", "7080"],
    "with their assay": ["TP53_rnaseq", "KRT5_rnaseq", "NKX2-1_rnaseq"],
    "rsem": ["TP53|7157", "?|3852", "NKX2-1|7080"],
}


def matched(ours, theirs, levels=None, probe_map=None):
    ours, theirs = (pl.DataFrame({"feature": names, "symbol": names}) for names in (ours, theirs))
    return match_features(ours, theirs, np.array(levels or [1.0] * len(theirs), float), probe_map).tolist()


@pytest.mark.parametrize("ours", SPELLINGS)
@pytest.mark.parametrize("theirs", SPELLINGS)
def test_genes_meet_in_any_two_spellings(ours, theirs):
    assert matched([*SPELLINGS[ours], "EGFR"], ["unknown", *SPELLINGS[theirs][::-1]]) == [3, 2, 1, -1]


def test_the_same_name_comes_first_and_then_the_strongest_row():
    assert matched(["NKX2-1"], ["TITF1", "NKX2-1"], [9, 1]) == [1]
    assert matched(["TP53"], ["TP53", "TP53#2", "TP53#3"], [1, 9, 2]) == [1]


def test_row_numbers_are_no_entrez_ids():
    assert matched(["A1BG", "A2M"], ["1", "2", "3", "4"]) == [-1, -1]


@pytest.mark.parametrize("header", ["ID\tTitle\tGene Symbol\n", ""])
def test_a_probe_map_needs_no_known_headings_and_drops_probes_of_several_genes(tmp_path, header):
    rows = "1_at\tkeratin\tKRT5\n2_at\tp53\tTP53\n3_at\tp53\tTP53\n4_at\tboth\tEGFR /// KRT5\n7157\tnone\t---\n"
    (path := tmp_path / "map.tsv").write_text(header + rows)
    probes, genes = ["1_at", "2_at", "3_at", "4_at", "7157"], ["ENSG00000141510", "KRT5", "EGFR"]
    assert matched(genes, probes, [1, 2, 3, 9, 9], path) == [2, 0, -1]
    assert matched(probes[:2], genes, None, path) == [1, 0]
    with pytest.raises(FusionError, match="needs a column of probes, such as x_at"):
        matched(["y"], ["x_at"], None, path)


@pytest.mark.parametrize("last", [500, 12_000, 45_015])
def test_numbered_probes_are_no_entrez_ids_even_when_many_were_filtered_out(last):
    numbers = {1, 2, *np.random.default_rng(0).choice(last, last // 2).tolist()}
    assert matched(["A1BG", "A2M"], list(map(str, numbers))) == [-1, -1]


def test_a_probe_map_may_be_that_of_an_affymetrix_gene_array(tmp_path):
    (path := tmp_path / "GPL6244.txt").write_text(
        "#ID = Affymetrix Transcript Cluster Id\nID\tgene_assignment\n"
        "8012257\tNM_000546 // TP53 // p53 // 17p13.1 // 7157 /// AB082923 // TP53 // p53, a // --- // 7157\n"
        "7963427\tNM_000424 // KRT5 // keratin 5, type II // 12q13.13 // 3852\n"
        "8132860\tNM_005228 // EGFR // a receptor // 7p12 // 1956 /// NM_000424 // KRT5 // keratin 5 // 12q // 3852\n"
    )
    assert matched(["KRT5", "TP53", "EGFR"], ["8012257", "7963427", "8132860"], [1, 1, 9], path) == [1, 0, -1]


@pytest.mark.parametrize("first", ["^PLATFORM = GPL1", "^DATABASE = GeoMiame", "^Annotation"])
def test_a_probe_map_may_be_a_soft_file(tmp_path, first):
    head = [first, *(f"!Platform_sample_id = GSM{number}" for number in range(3000)), "#ID = probe"]
    table = ["!platform_table_begin", "ID\tTitle\tGene Symbol", '1_at\t5" end\tKRT5', "2_at\tp53\tTP53", "3_at"]
    (path := tmp_path / "GPL1.soft").write_text("\n".join([*head, *table, "!platform_table_end", "^SAMPLE = GSM1"]))
    assert matched(["TP53", "KRT5", "EGFR"], ["1_at", "2_at", "3_at"], None, path) == [1, 0, -1]
    for lines, fault in ((head, "no table of probes"), (head + table, "cut short")):
        path.write_text("\n".join(lines))
        with pytest.raises(FusionError, match=fault):
            matched(["TP53"], ["2_at"], None, path)
