import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_platform.sources.identity.barcodes import canonical_id, id_key, parse_barcode, patient_in, sample_type_code

seeded = settings(derandomize=True, database=None, deadline=None)
PARTS = st.tuples(
    st.text("07AZ", min_size=2, max_size=2),
    st.text("07AZ", min_size=4, max_size=4),
    st.sampled_from(["01A", "01Z", "06B", "11A", "01"]),
    st.sampled_from(["01R", "31H", "00"]),
    st.sampled_from(["A20F", "1107", "DX1"]),
    st.just("07"),
)


@seeded
@given(PARTS, st.integers(2, 6), st.sampled_from("-._"), st.sampled_from([str.upper, str.lower]))
def test_a_barcode_means_the_same_however_it_is_cut_or_spelled(parts, depth, joint, case):
    barcode = parse_barcode(f" {case(joint.join(['TCGA', *parts[:depth]]))} ")
    assert (barcode.patient, barcode.site) == (f"TCGA-{parts[0]}-{parts[1]}", parts[0])
    assert barcode.sample == "-".join(["TCGA", *parts[: min(depth, 3)]])


@seeded
@given(st.text("aB07 -._", min_size=1))
def test_a_labs_id_keeps_its_spelling_but_compares_without_case_or_padding(text):
    assert canonical_id(text).replace(" ", "") == text.replace(" ", "")
    assert id_key(f" {text.swapcase()}\xa0") == id_key(text)


@pytest.mark.parametrize(
    ("text", "sample", "patient"),
    [
        ("TCGA-38-A44F-01Z-00-DX1.B9958072.svs", "TCGA-38-A44F-01Z", "TCGA-38-A44F"),
        ("target.30.paracs.01a.01r", "TARGET-30-PARACS-01A", "TARGET-30-PARACS"),
        ("c3n.02003.01", "C3N-02003-01", "C3N-02003"),
        ("TCGA-38-A44FX", "TCGA-38-A44FX", None),
        ("007", "007", None),
    ],
)
def test_ids_of_each_programme(text, sample, patient):
    assert (canonical_id(text), patient_in(text)) == (sample, patient)


def test_sample_types_in_words():
    words = {
        ("Primary Tumor",): "01",
        ("Solid Tissue Normal",): "11",
        ("Blood Derived Normal",): "10",
        (None, "Tumor", "Metastatic"): "06",
        ("Normal", "Not Applicable"): "11",
        ("Recurrent Tumor",): "02",
        ("Primary Blood Derived Cancer - Bone Marrow",): "09",
        ("1",): "01",
        ("FFPE", None): None,
    }
    assert {given: sample_type_code(*given) for given in words} == words
