import pytest

from fusion_platform.evaluation.blocks import with_interval


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ((0.8123, 0.75, 0.9), "0.812 (0.750\N{EN DASH}0.900)"),
        ((-0.0001, -0.2, 0.1), "0.000 (-0.200 to 0.100)"),
        ((-0.0001, -0.2, 0.1, "+.3f"), "+0.000 (-0.200 to +0.100)"),
        ((2.5e-7, None, None), "2.50e-07"),
    ],
)
def test_a_figure_keeps_its_digits_and_no_false_sign(given, shown):
    assert with_interval(*given) == shown
