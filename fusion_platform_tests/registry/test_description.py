from fusion_platform.registry.description import LONGEST, description
from fusion_platform.registry.parameters import LONGEST_VALUE, _flat

TABLE = "| Check | Result |\n|---|---:|\n| a | **failed** |\n"


def test_a_table_becomes_aligned_text():
    assert (
        description(f"Before\n\n{TABLE}\nAfter")
        == "Before\n\n```\nCheck  Result\n-------------\na      failed\n```\n\nAfter"
    )


def test_bars_in_a_note_are_left_alone():
    for note in ("|x| is small|\n", "| a |\n|---|\n| b | c |\n"):
        assert description(note) == note


def test_a_long_card_is_not_cut_within_a_table():
    text = description(TABLE + "\nMore\n\n" + TABLE + "| b | passed |\n" * 1000)
    assert len(text) <= LONGEST and text.count("```") == 2 and text.endswith("`MODEL_CARD.md`.\n")


def test_settings_that_mlflow_would_refuse_still_differ():
    first, second = (dict(_flat({"map": {"HER2+": end}, "genes": ["TP53"] * 2000 + [end]})) for end in "ab")
    assert set(first) == {"map", "genes"} and len(first["genes"]) <= LONGEST_VALUE
    assert all(first[name] != second[name] for name in first)
