import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.running import invoke

pytestmark = pytest.mark.usefixtures("home")


def test_an_empty_store_has_every_view():
    assert {"tiles", "signatures", "predictions", "checks"} < set(invoke("sql", "SHOW TABLES").split())
    assert invoke("sql", "SELECT slide_id, x, y FROM tiles", "--csv") == "slide_id,x,y\n"


def test_csv_keeps_text_as_text_and_numbers_as_numbers():
    assert invoke("sql", "SELECT '=A1' AS a, -1.5::DOUBLE AS b, NULL AS c", "--csv") == "a,b,c\n'=A1,-1.5,\n"


def test_times_can_be_printed():
    assert "2020-01-0" in invoke("sql", "SELECT TIMESTAMPTZ '2020-01-02 12:00:00+00'")


@pytest.mark.parametrize(
    ("query", "message"), [("FROM predicitons", "predictions"), ("DROP VIEW tiles", "read-only"), (" ", "empty")]
)
def test_a_bad_query_gets_a_message(query, message):
    with pytest.raises(FusionError, match=message):
        invoke("sql", query)
