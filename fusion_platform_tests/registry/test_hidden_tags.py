"""Our bookkeeping stays off the versions, whose table in MLflow shows every tag."""

from fusion_platform.registry.client import connect
from fusion_platform.registry.versions import Versions, events_of


def test_a_record_that_the_first_release_began_goes_on_out_of_sight(home):
    first_release = {"fusion.replaced": "1", "fusion.event.20260101T000000.000000Z": "It was better."}
    with connect() as client:
        versions = Versions(client, "old")
        versions.create()
        for number in range(1, 12):  # so that one number begins with another
            client.create_model_version(versions.name, home.as_uri(), tags=first_release if number == 2 else None)
        client.set_registered_model_alias(versions.name, "champion", "2")

        versions.promote(11)
        assert (versions.roll_back(), versions.roll_back()) == (2, 1)
        records = {int(one.version): [text.split()[0] for _, text in events_of(one)] for one in versions.all()}
        assert records[2] == ["It", "Replaced", "Restored", "Rolled"]
        assert (records[1], records[11]) == (["Restored"], ["Promoted", "Rolled"])
        stored = {name for one in client.search_model_versions() for name in one.tags}
        assert stored == {*first_release, "fusion.reason"}
