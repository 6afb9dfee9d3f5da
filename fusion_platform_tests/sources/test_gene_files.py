import polars as pl
import pytest

from fusion_platform import FusionError
from fusion_platform.sources.omics.gene_sets import members_among, read_gene_sets
from fusion_platform.sources.omics.symbols import with_symbols


def features(*names, **symbols):
    return pl.DataFrame({"feature": names, "symbol": [symbols.get(name, name) for name in names]})


def test_a_symbol_comes_from_the_map_then_the_file_then_other_files_then_the_human_genes(tmp_path):
    (tmp_path / "map.tsv").write_text("Gene Symbol\tnote\tID\nMINE\tx\tA\nONE /// TWO\tx\td\n---\tx\te\n")
    ours = features("a", "b", "c", "d", "e", "ENSG00000141510", "7157", a="LOST", b="OWN")
    named = with_symbols(ours, tmp_path / "map.tsv", [features("b", "c", b="LOST", c="THEIRS")], are_genes=True)
    assert named["symbol"].to_list() == ["MINE", "OWN", "THEIRS", "ONE;TWO", "e", "TP53", "7157"]


def test_numbers_are_entrez_ids_only_for_genes_and_if_they_do_not_count_rows():
    assert with_symbols(features("7157", "1956", "673"), are_genes=True)["symbol"].to_list() == ["TP53", "EGFR", "BRAF"]
    assert with_symbols(features("7157", "1956", "673"))["symbol"][0] == "7157"
    assert with_symbols(features("1", "2", "3"), are_genes=True)["symbol"][0] == "1"


def test_a_map_that_does_not_say_which_column_has_the_symbols_is_refused(tmp_path):
    (tmp_path / "map.csv").write_text("id,x,y\na,B,C\n")
    with pytest.raises(FusionError, match="one headed `symbol`"):
        with_symbols(features("a"), tmp_path / "map.csv")


@pytest.mark.parametrize(
    "text",
    [
        "p53\thttp://x\tTP53\tMDM2\nras, up\t\tKRAS\n",
        '\ufeff# saved\r\n"p53"\tna\tMDM2,1.0\t TP53 \tTP53\t\t\r\n\r\nras, up\tna\tKRAS\t\t\t\r\n',
        'p53;na;TP53;MDM2\n"ras, up";;KRAS;\n',
    ],
)
def test_gene_sets_as_they_are_saved(tmp_path, text):
    (tmp_path / "sets.gmt").write_bytes(text.encode())
    assert read_gene_sets(tmp_path / "sets.gmt") == {"p53": ["MDM2", "TP53"], "ras, up": ["KRAS"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no gene sets"), ("p53 na TP53\n", "line 1: a set needs"), ("a\t\tX\na\t\tY\n", "line 2: there is another")],
)
def test_a_faulty_file_of_sets_is_refused(tmp_path, text, message):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(FusionError, match=message):
        read_gene_sets(tmp_path / "sets.gmt")


def test_a_sets_genes_are_found_by_any_of_their_names():
    ours = features("ENSG00000141510", "egfr", "other", "p1", "p2", "KRAS_rnaseq", "MYC", p1="BRAF", p2="BRAF")
    found = members_among({"by Entrez": ["7157", "1956", "673", "3845", "4609"], "few": ["TP53", "MYC"]}, ours)
    assert {name: rows.tolist() for name, rows in found.items()} == {"by Entrez": [0, 1, 3, 4, 5, 6]}
