import gzip
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_platform.core.errors import FusionError
from fusion_platform.sources.tabular.number_formats import as_numbers
from fusion_platform.sources.tabular.tables import number_columns, read_table, text_column
from fusion_platform_tests.support.saving import WAYS, as_text, write, write_workbook

ROWS = [["Sample ID", "site", "depth"], ["007", "Süd", 1.25], ["#12", "North", 0.5], ["S 3", "Süd", 12.0]]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_saving_gives_the_same_table(tmp_path, way):
    path = WAYS[way](tmp_path, [ROWS[0], ROWS[1], ROWS[3]])
    table = read_table(path)
    assert table.width == 3
    assert text_column(table, "sample_id", path).to_list() == ["007", "S 3"]
    assert text_column(table, "SITE", path).to_list() == ["Süd", "Süd"]
    assert number_columns(table, ["depth"], path)["depth"].to_list() == [1.25, 12.0]


def test_an_id_that_starts_with_a_hash_is_no_comment(tmp_path):
    assert read_table(write(tmp_path / "t.csv", as_text(ROWS)))["Sample ID"].to_list() == ["007", "#12", "S 3"]


@pytest.mark.parametrize("title", ["", "Lung cohort\n"])
@pytest.mark.parametrize("labels", [["patient", "control"] * 3, ["control", "control", "Patient"]])
@pytest.mark.parametrize("order", [1, -1])
def test_a_class_called_patient_is_no_heading(tmp_path, title, labels, order):
    rows = [("code", "group")[::order], *((f"A{number}", label)[::order] for number, label in enumerate(labels))]
    table = read_table(write(tmp_path / "t.csv", title + as_text(rows)))
    assert [tuple(table.columns), *table.rows()] == rows


def test_a_title_as_wide_as_the_table_is_no_header(tmp_path):
    assert read_table(write(tmp_path / "t.csv", "Lung, 2024\nlabel,patient\nx,A\nx,B\n")).columns == [
        "label",
        "patient",
    ]


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("Lung\n\nsample_id\tlabel\n" + "S\tAdenocarcinoma, mixed, NOS\n" * 4, "Adenocarcinoma, mixed, NOS"),
        ("sample_id\tlabel\tnote\n" + "S\tLung, NOS\nT\tLung, NOS\tx\n" * 3, "Lung, NOS"),
        ("Lung\nsample_id,label\n" + "S,a;b;c\n" * 4, "a;b;c"),
        ("Lung, 2024\nDepth, in mm\nsample_id;label\n" + "S;1,5\n" * 4, "1,5"),
        ("Number,Diagnosis,Remarks\npatient_id,label,notes\nA,x,\nB,y,\nC,x,\n", "x"),
        ("Number,Diagnosis\npatient_id,label\n" + "".join(f"P{row // 2},x\n" for row in range(20)), "x"),
    ],
    ids=range(6),
)
def test_titles_and_short_rows_hide_neither_separator_nor_header(tmp_path, text, last):
    assert read_table(write(tmp_path / "t.txt", text))["label"][-1] == last


def test_a_value_called_total_is_no_footer(tmp_path):
    table = read_table(write(tmp_path / "t.csv", "resection,sample_id,n\nTotal,a,1\nPartial,b,2\nTotal,,3\n"))
    assert table["sample_id"].to_list() == ["a", "b"]


@pytest.mark.parametrize("separator", "\t;,")
@pytest.mark.parametrize("title", ["", "Lung cohort, 2024\n"])
def test_commas_and_pipes_within_cells_are_no_separators(tmp_path, separator, title):
    rows = [("gene_id", "value"), *((f"G{number}|{number}", f"{number},5") for number in range(6))]
    assert read_table(write(tmp_path / "t.txt", title + as_text(rows, separator))).rows() == rows[1:]


def test_r_leaves_out_the_first_heading(tmp_path):
    table = read_table(write(tmp_path / "t.tsv", '"a"\t"b"\n"g1"\t1\t2\n"g2"\t3\t4\n'))
    assert table.to_dict(as_series=False) == {"column 1": ["g1", "g2"], "a": ["1", "3"], "b": ["2", "4"]}


def test_a_worksheet_is_chosen_by_name(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", old=[["id", "x"], ["a", 1]], New=[["id", "x"], ["b", 2]])
    assert read_table(path, "new").rows() == [("b", "2")]
    with pytest.raises(FusionError, match=r"no worksheet 'newer'\. It has New, old"):
        read_table(path, "newer")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"id,site\na,S\xfcd\nb,\x81\n", "mixes encodings"),
        ("t.csv", "id,site\na,b\n".encode("utf-16")[:-1], "mixes encodings"),
        ("t.csv", b"id,site\na,b\nc,Leeds, UK\n", "line 3 has 3 cells, but the header has 2"),
        ("t.csv", b'id,site\na,"b\nc,d\n', "line 2: a quotation mark is never closed"),
        ("t.csv.gz", gzip.compress(b"id,site\na,b\n")[:-6], "not a whole gzip file"),
        ("t.csv", b"id,site\na,b\0\n", "holds NUL characters"),
        ("t.xlsx", b"id,site\n", "as a workbook"),
        ("t.parquet", b"id,site\n", "as Parquet"),
    ],
    ids=range(9),
)
def test_a_faulty_file_is_named_with_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FusionError, match=message) as raised:
        read_table(tmp_path / name)
    assert name in str(raised.value)


@pytest.mark.parametrize("unit", [b"a", b"a," + b"b" * 500 + b"\n"], ids=["one line", "many lines"])
def test_a_gzip_bomb_is_refused(tmp_path, unit):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(unit * (2**20 // len(unit))) * 4000)
    with pytest.raises(FusionError, match="which is the limit"):
        read_table(tmp_path / "t.csv.gz")


def test_a_wrong_column_name_gets_a_suggestion(tmp_path):
    path = write(tmp_path / "t.csv", "id,histology,x,x\na,b,1,2\n")
    with pytest.raises(FusionError, match="Did you mean 'histology'"):
        text_column(read_table(path), "histolgy", path)
    with pytest.raises(FusionError, match="two columns called 'x'"):
        text_column(read_table(path), "x", path)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "2", "NA", " 3 "], [1.5, 2, None, 3]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1,200", "35"], [1200, 35]),
        (["1 234", "\N{MINUS SIGN}2", "[Not Available]", "'--"], [1234, -2, None, None]),
        (["3,685"] * 10, [3.685] * 10),
        (["1.125", "12"], [1.125, 12]),
    ],
)
def test_numbers_as_people_write_them(cells, numbers):
    assert as_numbers(pl.Series(cells), str).to_list() == numbers


@pytest.mark.parametrize("cells", [["1,234", "7"], ["1.200", "300"], ["1.234", "0,5"], ["about 3"], ["inf"]])
def test_doubtful_numbers_are_refused_with_their_place(cells):
    with pytest.raises(FusionError, match=r"^row 0"):
        as_numbers(pl.Series(cells), "row {}".format)


@seeded
@given(
    st.lists(st.tuples(*[st.text('ab 07,;\t|"\né', min_size=1).map("x{}x".format)] * 3), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_any_quoted_text_comes_back_unchanged(rows, separator):
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder, "t.csv"), as_text([("sample_id", "a", "b"), *rows], separator, quoting=1))
        assert read_table(path).rows() == rows


@seeded
@given(st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 2)), min_size=1, max_size=8))
def test_decimal_commas_give_the_same_numbers(values):
    assert as_numbers(pl.Series([f"{value:.2f}".replace(".", ",") for value in values]), str).to_list() == values
