"""Finding a modality's own files."""

from fusion_platform.sources.listing import Place, list_files

HEADER = "id\tsubmitter_id\tentity_type\tentity_id\tcategory\tclassification\tcreated_datetime\tstatus\tnotes\n"


def listing(folder):
    return list_files("rna", Place(folder), (".txt",), unpack=None)


def test_a_carts_annotations_are_honoured_and_are_not_data(tmp_path):
    for name, category in (("a", "Item flagged DNU"), ("b", "Prior malignancy")):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
        note = f'1\t2\taliquot\t3\t{category}\tNotification\t2012-10-31\tApproved\t"unclosed\n'
        (tmp_path / name / "annotations.txt").write_text(HEADER + note)
    found = listing(tmp_path)
    assert [file.name for file in found.files] == ["b/b.txt"]
    assert [(left.item, left.reason) for left in found.left_out] == [("a/a.txt", "flagged do-not-use by the GDC")]


def test_a_link_back_to_the_folder_lists_nothing_twice(tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / "a.txt").touch()
    (tmp_path / "below" / "up").symlink_to(tmp_path)
    assert [file.name for file in listing(tmp_path).files] == ["below/a.txt"]


def test_unread_files_are_named_and_many_alike_take_one_line(tmp_path):
    for name in ("a.txt", "b.xlsx", "README", "desktop.ini", *(f"{number:02}.log" for number in range(30))):
        (tmp_path / name).touch()
    assert [left.item for left in listing(tmp_path).left_out] == ["00.log and 29 more", "README", "b.xlsx"]


def test_the_parts_of_a_mirax_slide_are_not_called_unread(tmp_path):
    (tmp_path / "scan").mkdir()
    for name in ("scan.mrxs", "scan/Slidedat.ini", "scan/Data0000.dat"):
        (tmp_path / name).touch()
    found = list_files("slide", Place(tmp_path), (".mrxs",), unpack=None)
    assert ([file.source_id for file in found.files], found.left_out) == (["scan"], [])
