"""Files get from the GDC to disk whole, whatever happens on the way."""

import pickle
import random
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from operator import methodcaller

import pytest

from fusion_platform.core.errors import FusionError, SourceDown, Unavailable
from fusion_platform.pipeline.cohort import ingest
from fusion_platform.pipeline.study_run import StudyRun
from fusion_platform.sources.gdc import parallel
from fusion_platform.sources.gdc.offer import GdcOffer
from fusion_platform.sources.gdc.plan import make_plan
from fusion_platform.sources.source_files import fetched_ahead
from fusion_platform.study.loading import load_study
from fusion_platform.workflows import freshness
from fusion_platform_tests.support.damage import flip_bit
from fusion_platform_tests.support.gdc_data import FROZEN, STAR, add, study_file
from fusion_platform_tests.support.loopback_gdc import LoopbackGdc
from fusion_platform_tests.support.running import FUSION
from fusion_platform_tests.support.web_ui import wait_for

SIZE = 40_000
TOKEN = "synthetic-token-4711"


def publish(gdc, kind, count, **fields):
    ending = "11R-A001-07" if kind is STAR else "01-TS1"
    projects = ("TCGA-LUAD", "TCGA-LUSC")
    return [
        add(
            gdc,
            kind,
            f"TCGA-AA-{n:04d}-01A-{ending}",
            random.Random(n).randbytes(SIZE),
            None,
            projects[n % 2],
            **fields,
        )
        for n in range(count)
    ]


@pytest.fixture
def ids(gdc):
    return publish(gdc, STAR, 6)


@pytest.fixture
def fetch(tmp_path):
    def listing(settings=""):
        study = load_study(study_file(tmp_path, settings))
        freshness.poll(study.study)
        return StudyRun(study).files["rna"]

    return listing


@pytest.fixture
def slides(gdc, tmp_path):
    publish(gdc, FROZEN, 12)

    def files(settings=""):
        path = study_file(tmp_path, settings, '[modalities.slide]\nkind = "slides"\ngdc = "frozen_slides"')
        return GdcOffer(load_study(path).study).listing("slide").files

    return files


def contents(listing):
    return [file.path.read_bytes() for file in listing.files]


def slides_on_disk(home):
    return list(home.glob("gdc/*/*/*.svs"))


def test_each_file_is_fetched_once(gdc, ids, fetch):
    assert contents(fetch()) == contents(fetch()) == [gdc.contents[file_id] for file_id in ids]
    assert sorted(gdc.downloads()) == sorted(ids)


@pytest.mark.parametrize(
    "faults",
    [[500, 503], [429], ["no length"], ["corrupt"], ["html"], ["endless"], ["cut", "ignore range"], ["cut"] * 12],
    ids=str,
)
def test_a_passing_fault_changes_nothing(gdc, ids, fetch, faults):
    gdc.faults[ids[2]] = list(faults)
    assert contents(fetch()) == [gdc.contents[file_id] for file_id in ids]
    assert not gdc.faults[ids[2]]
    assert gdc.downloads().count(ids[0]) == 1  # no other file was called as a witness


def test_only_a_replaced_file_is_fetched_again_and_a_withdrawn_one_goes(gdc, fetch):
    ids = publish(gdc, STAR, 8)
    fetch()
    gdc.requests.clear()
    del gdc.records["files"][ids[0]], gdc.records["files"][ids[7]]
    new = add(gdc, STAR, "TCGA-AA-0000-01A-11R-A001-07", b"corrected")
    assert contents(fetch()) == [gdc.contents[file_id] for file_id in (new, *ids[1:7])]
    assert gdc.downloads() == [new]


def test_a_cut_download_goes_on_where_it_stopped(gdc, ids, fetch):
    gdc.faults[ids[0]] = ["cut", "cut"]
    fetch()
    ranges = [request.range for request in gdc.requests if request.target == ids[0]]
    assert ranges == [None, "bytes=20000-39999", "bytes=30000-39999"]


@pytest.mark.slow
def test_killing_a_run_and_running_again_ends_with_the_same_files(gdc, ids, fetch, home, tmp_path):
    for file_id in ids[2:4]:
        gdc.faults[file_id] = ["stall"]
    with subprocess.Popen([*FUSION, "run", study_file(tmp_path, "connections = 2")]) as process:
        try:
            wait_for(lambda: [path.stat().st_size for path in home.glob("gdc/files/*/.partial")] == [SIZE // 2] * 2)
        finally:
            process.kill()
    gdc.requests.clear()
    assert contents(fetch()) == [gdc.contents[file_id] for file_id in ids]
    asked = {request.target: request.range for request in gdc.requests if request.target in ids}
    assert asked == dict.fromkeys(ids[2:4], "bytes=20000-39999") | dict.fromkeys(ids[4:])
    assert len(list(home.glob("gdc/files/*/*"))) == len(ids)


@pytest.mark.parametrize(("fault", "reason"), [("corrupt", "listed MD5"), (404, "HTTP 404"), (500, "HTTP 500")])
def test_one_broken_file_is_left_out_until_it_is_served(gdc, ids, fetch, tmp_path, fault, reason):
    gdc.always[ids[1]] = fault
    listing = fetch()
    assert len(listing.files) == 5
    assert [reason in exclusion.reason for exclusion in listing.left_out] == [True]
    study = load_study(tmp_path / "study.toml").study
    before = freshness.fingerprint(study)
    assert fetch().left_out == listing.left_out
    assert freshness.fingerprint(study) == before
    gdc.always.clear()
    assert len(fetch().files) == 6
    assert freshness.fingerprint(study) != before


@pytest.mark.parametrize("fault", [503, 403, "html", "corrupt"])
def test_an_outage_ends_the_run_instead_of_thinning_the_cohort(gdc, ids, fetch, fault):
    gdc.faults["data"], gdc.always["data"] = [None, None], fault
    with pytest.raises(SourceDown, match="what has arrived is kept"):
        fetch("connections = 1")
    gdc.always.clear()
    gdc.requests.clear()
    assert len(fetch().files) == 6
    assert set(gdc.downloads()) == set(ids[2:])


@pytest.mark.parametrize("name", ["../../../escaped.tsv", "..\\..\\escaped.tsv", "{tmp}/escaped.tsv", "..", ".partial"])
def test_a_file_name_cannot_lead_out_of_the_download_folder(gdc, ids, fetch, home, tmp_path, name):
    gdc.records["files"][ids[0]]["file_name"] = name.format(tmp=tmp_path)
    listing = fetch()
    assert sorted(contents(listing)) == sorted(gdc.contents.values())
    assert {file.path.resolve().parents[1] for file in listing.files} == {home / "gdc" / "files"}
    assert all(path.is_relative_to(home / "gdc" / "files") for path in tmp_path.rglob("escaped.tsv"))


def test_a_checksum_that_is_none_is_refused(gdc, ids, fetch):
    gdc.records["files"][ids[0]]["md5sum"] = "../elsewhere"
    with pytest.raises(FusionError, match="without a valid id, size or MD5"):
        fetch()


def test_gdc_clients_sound_copies_are_used_and_none_is_changed(gdc, ids, fetch, tmp_path):
    copies = {}
    for file_id, content in zip(ids, [gdc.contents[ids[0]], bytes(SIZE), b"half"], strict=False):
        path = tmp_path / "client" / file_id / gdc.records["files"][file_id]["file_name"]
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        copies[path] = content
    assert contents(fetch('client_folder = "client"')) == [gdc.contents[file_id] for file_id in ids]
    assert sorted(gdc.downloads()) == sorted(ids[1:])
    assert {path: path.read_bytes() for path in copies} == copies


def test_a_large_download_waits_for_consent(gdc, ids, fetch):
    gdc.records["files"][ids[0]]["file_size"] = 72 * 10**9
    with pytest.raises(FusionError, match=r"(?s)6 files, 72.0 GB.*about 2.0 hours.*set consent_gb = 73"):
        fetch()
    assert not gdc.downloads()


def test_the_plan_counts_only_what_is_missing(gdc, ids, fetch, tmp_path):
    fetch()
    publish(gdc, STAR, 8)
    run = StudyRun(load_study(tmp_path / "study.toml"))
    ingest.poll(run.study)
    plan = ingest.plan(run.study, run.modalities, run.manifest)
    assert (plan.files, plan.bytes, plan.problems) == (2, 2 * SIZE, [])
    assert len(gdc.downloads()) == 6


def test_a_download_that_the_disk_cannot_hold_is_refused(gdc, ids, fetch, tmp_path):
    gdc.records["files"][ids[0]]["file_size"] = shutil.disk_usage(tmp_path).total
    with pytest.raises(FusionError, match="are free in"):
        fetch("consent_gb = 1e9")
    assert not gdc.downloads()


def test_412_streamed_and_fine_tuned_slides_of_824_gb_plan_for_under_50_gb_of_disk(gdc, slides, tmp_path):
    for file_id, size in zip(publish(gdc, FROZEN, 412), [3.1e9, 0.9e9, *[2e9] * 410], strict=True):
        gdc.records["files"][file_id]["file_size"] = int(size)

    def plan(settings):
        downloads = [file.remote for file in slides(settings)]
        return make_plan(load_study(tmp_path / "study.toml").study.gdc, downloads, downloads, 25 * 10**9)

    assert plan("").bytes == plan("").bytes_again == 824e9
    assert plan("streaming = false").bytes_again == 0
    assert plan("").disk_bytes < 50e9 < 824e9 < plan("streaming = false").disk_bytes


def test_a_streamed_slide_is_there_only_while_it_is_open(gdc, slides, home):
    file = pickle.loads(pickle.dumps(slides()[0]))
    with file.on_disk() as path:
        with file.on_disk():
            pass
        assert path.read_bytes() == gdc.contents[file.remote.file_id]
    assert not slides_on_disk(home)
    with pytest.raises(ZeroDivisionError), file.on_disk():
        _ = 1 / 0
    assert not slides_on_disk(home)


def test_a_slide_that_one_study_keeps_is_not_deleted_by_another(gdc, slides, home):
    for settings in ("streaming = false", "streaming = true"):
        with slides(settings)[0].on_disk():
            pass
    assert len(slides_on_disk(home)) == len(gdc.downloads()) == 1


@pytest.mark.parametrize(("window", "most"), [(10**9, 4), (3 * SIZE, 3), (1, 1)])
def test_slides_are_fetched_ahead_but_only_a_few(gdc, slides, home, monkeypatch, window, most):
    monkeypatch.setattr(parallel, "WINDOW_BYTES", window)
    files, seen = slides("connections = 2"), []
    with fetched_ahead(files):
        wait_for(lambda: len(slides_on_disk(home)) == most)
        for file in files:
            with file.on_disk() as path:
                assert path.read_bytes() == gdc.contents[file.remote.file_id]
                seen.append(len(slides_on_disk(home)))
    assert max(seen) <= most + 1  # the reader's own, where it is ahead
    assert sorted(gdc.downloads()) == sorted(gdc.contents)
    assert not list(home.glob("gdc/streaming/*"))


def test_a_broken_slide_raises_for_its_reader_alone(gdc, slides):
    files = slides()[:5]
    gdc.always[files[3].remote.file_id] = "corrupt"
    with fetched_ahead(files):
        with pytest.raises(Unavailable), files[3].on_disk():
            pass
        with files[4].on_disk() as path:
            assert path.stat().st_size == SIZE


def test_two_processes_that_want_the_same_files_fetch_each_once(gdc, slides):
    downloads = [file.remote for file in slides("streaming = false") for _ in range(2)]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        paths = list(pool.map(methodcaller("fetch"), downloads))
    assert [path.read_bytes() for path in paths] == [gdc.contents[download.file_id] for download in downloads]
    assert sorted(gdc.downloads()) == sorted(gdc.contents)


@pytest.fixture
def controlled(gdc, tmp_path):
    gdc.token = TOKEN
    (tmp_path / "token.txt").write_text(f"\ufeff{TOKEN}\r\n")
    ids = publish(gdc, STAR, 8)
    gdc.records["files"][ids[0]]["access"] = "controlled"
    return ids[0]


def test_the_token_goes_with_controlled_files_only_and_is_stored_nowhere(gdc, controlled, fetch, home):
    assert "gdc.token_file" in fetch().left_out[0].reason
    assert len(fetch('token_file = "token.txt"').files) == 8
    assert {request.target for request in gdc.requests if request.token} == {controlled}
    assert not [path for path in home.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


@pytest.mark.parametrize("fault", [403, 500])
def test_a_server_that_quotes_the_token_does_not_get_it_into_a_message(
    gdc, controlled, fetch, tmp_path, monkeypatch, capsys, caplog, fault
):
    monkeypatch.setenv("FUSION_GDC_TOKEN_FILE", str(tmp_path / "token.txt"))
    gdc.always[controlled] = fault
    [exclusion] = fetch().left_out
    assert "not served for [token]" in exclusion.reason
    assert TOKEN not in "".join(capsys.readouterr()) + caplog.text


def test_a_malformed_token_is_not_quoted(gdc, controlled, fetch, tmp_path):
    (tmp_path / "token.txt").write_text(f"{TOKEN}\nsecond line")
    with pytest.raises(SourceDown, match="a GDC token and nothing else") as raised:
        fetch('token_file = "token.txt"')
    assert TOKEN not in str(raised.value)


def test_the_token_does_not_follow_a_redirect_to_another_server(gdc, controlled, fetch):
    with LoopbackGdc() as mirror:
        publish(mirror, STAR, 1)
        gdc.always[controlled] = mirror.url
        assert len(fetch('token_file = "token.txt"').files) == 8
        assert [request.token for request in mirror.requests] == [None]


def test_a_study_file_cannot_send_the_token_to_an_address_of_its_own(gdc, controlled, fetch, monkeypatch):
    monkeypatch.delenv("FUSION_GDC_API")
    with pytest.raises(FusionError, match="a token is sent only to"):
        fetch(f'api = "{gdc.url}"\ntoken_file = "token.txt"')
    assert not gdc.requests
    assert len(fetch(f'api = "{gdc.url}"').files) == 7


def test_a_download_with_a_changed_bit_is_fetched_again(gdc, ids, fetch, tmp_path):
    flip_bit(fetch().files[1].path)
    gdc.requests.clear()
    freshness.drop_damaged(load_study(tmp_path / "study.toml").study, "cohort")
    assert contents(fetch()) == [gdc.contents[file_id] for file_id in ids]
    assert gdc.downloads() == [ids[1]]
