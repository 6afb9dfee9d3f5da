from pathlib import Path

from fusion_platform.core.items import Item
from fusion_platform.sources.identity.joining import Offer, join, join_unlabelled
from fusion_platform.sources.labels.reading import Labelled, Labels
from fusion_platform.sources.source_files import SourceFile
from fusion_platform_tests.support.saving import write

P = "TCGA-05-4244"


def offer(*ids, pools=False, **more):
    return Offer([Item(name, name) for name in ids], pools, **more)


def reasons(joined):
    return {exclusion.item: exclusion.reason for exclusion in joined.left_out}


def test_a_diagnostic_slide_meets_the_tumours_rna_but_never_the_normal():
    labels = [Labelled(f"{P}-01A", P, "LUAD"), Labelled(f"{P}-11A", P, "normal")]
    slides = [f"{P}-01Z-00-DX1", f"{P}-01Z-00-DX2"]
    joined = join(labels, {"slide": offer(*slides, pools=True), "rna": offer("tcga.05.4244.11a.01r")}, True)
    assert joined.members == {"slide": {f"{P}-01A": slides}, "rna": {f"{P}-11A": ["tcga.05.4244.11a.01r"]}}


def test_of_repeated_aliquots_the_best_analyte_then_the_latest_plate_is_used():
    aliquots = [f"{P}-01A-01R-9999-07", f"{P}-01A-01H-1000-07", f"{P}-01A-01H-2000-07"]
    joined = join([Labelled(f"{P}-01A", P, "LUAD")], {"rna": offer(*aliquots)}, False)
    assert joined.members["rna"] == {f"{P}-01A": [aliquots[2]]}
    assert reasons(joined) == dict.fromkeys(aliquots[:2], f"repeats {P}-01A, for which {aliquots[2]} is used")


def test_a_patients_label_covers_each_tumour_unless_they_join_by_patient():
    offers = {"slide": offer(f"{P}-01Z", pools=True), "rna": offer(f"{P}-06A", f"{P}-11A")}
    apart, together = (join([Labelled(None, P, "a")], offers, by_patient) for by_patient in (False, True))
    assert apart.members == {"slide": {f"{P}-01": [f"{P}-01Z"]}, "rna": {f"{P}-06": [f"{P}-06A"]}}
    assert together.members == {"slide": {P: [f"{P}-01Z"]}, "rna": {P: [f"{P}-06A"]}}
    assert list(reasons(together)) == [f"{P}-11A"]


def test_a_normal_class_has_samples_only_where_there_is_normal_tissue():
    other = "TCGA-05-4245"
    labels = [Labelled(None, p, name, sample_type=c) for p in (P, other) for name, c in (("a", None), ("n", "11"))]
    joined = join(labels, {"rna": offer(f"{P}-01A", f"{P}-11A"), "age": offer(P, describes_patient=True)}, False)
    assert [(row.sample_id, row.label) for row in joined.samples] == [(f"{P}-01", "a"), (f"{P}-11", "n")]
    assert joined.members["age"] == {f"{P}-01": [P], f"{P}-11": [P]}
    assert reasons(joined) == {other: "no data in any modality"}


def test_a_patients_unnamed_sample_is_not_guessed_between_two_labels():
    labels = [Labelled("T1", "P1", "tumour"), Labelled("N1", "P1", "normal")]
    assert join(labels, {"rna": offer("P1")}, False).members == {"rna": {}}


def test_a_labs_ids_join_across_case_and_spaces_but_not_leading_zeros():
    joined = join([Labelled("Pt 1", "Pt 1", "a"), Labelled("007", "007", "b")], {"rna": offer(" PT  1", "7")}, False)
    assert joined.members["rna"] == {"Pt 1": [" PT  1"]}
    assert "007 has: a spreadsheet may have dropped leading zeros" in reasons(joined)["7"]


def test_a_sheet_names_the_columns_of_a_matrix_and_their_tissue(tmp_path):
    sheet = write(tmp_path / "sheet.csv", "file,patient_id,sample_type\nx1.bam,p1,tumour\nx2.bam,p1,normal\n")
    joined = join([Labelled(None, "P1", "a")], {"rna": offer("/run/x1.bam", "/run/x2.bam", sheet=sheet)}, True)
    assert joined.members["rna"] == {"P1": ["/run/x1.bam"]}


def test_a_labs_tumour_and_normal_are_two_samples_of_one_patient(tmp_path):
    sheet = write(tmp_path / "sheet.csv", "file,patient_id,sample_type\nx1,P1,tumour\nx2,P1,normal\n")
    labels = [Labelled(None, "P1", "a"), Labelled(None, "P1", "normal", sample_type="11")]
    joined = join(labels, {"rna": offer("x1", "x2", sheet=sheet), "slide": offer("P1", pools=True)}, False)
    assert joined.members == {"rna": {"P1": ["x1"], "P1_type11": ["x2"]}, "slide": {"P1": ["P1"]}}


def test_a_cptac_normal_is_known_by_its_file_and_projects_are_compared():
    types = {"C3L-00913-01": "11", "C3L-00913-06": "01"}
    files = [SourceFile(name, Path(name), 0, name, sample_type=c, project="TCGA-LUSC") for name, c in types.items()]
    joined = join([Labelled(None, "C3L-00913", "LUAD")], {"rna": offer(*types, files=files)}, False)
    assert list(joined.members["rna"].values()) == [["C3L-00913-06"]]
    assert "C3L-00913 (LUAD, not LUSC)" in joined.warnings[0]


def test_unlabelled_arrivals_are_grouped_as_labelled_samples_are():
    offers = {"rna": offer(f"{P}-01A", f"{P}-11A", "new1", "old"), "slide": offer(f"{P}-01Z", "NEW1", pools=True)}
    joined = join_unlabelled(Labels([Labelled(None, "OLD", "a")], ["a"], []), offers, normals=False, by_patient=False)
    assert joined.members == {
        "rna": {f"{P}-01": [f"{P}-01A"], "new1": ["new1"]},
        "slide": {f"{P}-01": [f"{P}-01Z"], "new1": ["NEW1"]},
    }


def test_a_sheet_keeps_a_patients_samples_together_where_the_labels_name_no_patient(tmp_path):
    sheet = write(tmp_path / "sheet.csv", "file,sample_id,patient_id\nx1,S1,P1\nx2,S2,p1\n")
    labels = [Labelled(name, name, "a") for name in ("S1", "S2")]
    joined = join(labels, {"rna": offer("x1", "x2", sheet=sheet), "slide": offer("S2")}, False)
    assert [row.patient_id for row in joined.samples] == ["P1", "P1"]
    assert joined.members == {"rna": {"S1": ["x1"], "S2": ["x2"]}, "slide": {"S2": ["S2"]}}


def test_a_labelled_normal_is_kept_where_only_the_sheet_says_that_it_is_one(tmp_path):
    sheet = write(tmp_path / "sheet.csv", "file,sample_id,sample_type\nx1,T1,tumour\nx2,N1,normal\n")
    labels = [Labelled("T1", "T1", "a"), Labelled("N1", "N1", "b")]
    assert join(labels, {"rna": offer("x1", "x2", sheet=sheet)}, False).members["rna"] == {"T1": ["x1"], "N1": ["x2"]}
