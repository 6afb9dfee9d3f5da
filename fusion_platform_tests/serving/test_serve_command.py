"""`fusion serve` over HTTP, beside MLflow's scoring code. The study is synthetic."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import mlflow
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

from fusion_platform import FusionError
from fusion_platform.registry.client import connect
from fusion_platform.serving.rest import LARGEST_REQUEST
from fusion_platform_tests.support.running import FUSION, free_port, invoke
from fusion_platform_tests.support.served import _train_once, listening

JSON, SAMPLE = "application/json", "TCGA-Z0-S001-01A"
COUNTS, SLIDE = f"rna/{SAMPLE}.tsv", "slide/TCGA-Z0-S001-01Z-00-DX1.h5"
CLINICAL = {"age": 61, "smoker": None}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Both servers may read the study's folder, in which `outside.tsv` is a link that leads out of it."""
    folder, port = tmp_path_factory.getbasetemp() / "served", free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(folder / "home"))
        patch.setenv("FUSION_INPUT_ROOT", str(folder))
        _train_once(folder)
        private = folder.with_name("private.tsv")
        private.write_bytes((folder / COUNTS).read_bytes())
        (folder / "outside.tsv").symlink_to(private)
        with connect():
            model = mlflow.pyfunc.load_model("models:/fusion-nsclc/1")
        command = [*FUSION, "serve", "nsclc", "--version", "1", "--port", str(port)]
        with (
            listening(command, port, folder.with_name("serve.log"), env=os.environ) as address,
            httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
        ):
            client.mlflow = lambda body, kind=JSON: invocations(body, kind, model, model.metadata.get_input_schema())
            yield client
        (folder / "outside.tsv").unlink()


def post(server, body, kind=JSON, **headers):
    return server.post("/invocations", content=body, headers={"Content-Type": kind, **headers})


def bodies(example):
    records = [example, {"sample_id": "007", "rna": COUNTS, "slide": [SLIDE]}, {"sample_id": "é", "clinical": CLINICAL}]
    columns = {"sample_id": ["007", "8"], "clinical": [CLINICAL, {"age": float("nan"), "smoker": "never"}]}
    frame = pd.DataFrame({"sample_id": ["007", "8"], "rna": COUNTS, "slide": [SLIDE, None]})
    requests = [
        {"inputs": records, "params": {"explain": True}},
        {"dataframe_records": records, "params": None},
        {"inputs": {"sample_id": "007", "rna": COUNTS}},
        {"inputs": columns},
        {"instances": frame.drop(columns="slide").to_dict("records")},
        {"dataframe_split": pd.DataFrame(columns).to_dict("split")},
    ]
    yield from ((json.dumps(request).encode(), JSON) for request in requests)
    yield from ((json.dumps(requests[2]).encode(encoding), JSON) for encoding in ("utf-8-sig", "utf-16"))
    yield json.dumps(requests[2]).encode(), "application/json; charset=UTF-8"
    yield frame.to_csv(index=False).encode(), "text/csv"
    yield frame.to_parquet(), "application/vnd.apache.parquet"


def test_every_form_gets_the_answer_that_mlflow_gives(server, served):
    for body, kind in bodies(served.model.bundle.example()):
        reply = post(server, body, kind)
        assert (reply.status_code, reply.headers["content-type"]) == (200, JSON), reply.text
        assert reply.json() == json.loads(server.mlflow(body, kind).response), body[:80]
    assert [server.get(path).status_code for path in ("/ping", "/health", "/invocations")] == [200, 200, 405]


def test_clients_at_once_each_get_their_own_answer(server, served):
    def score(sample):
        request = {"inputs": [{"sample_id": sample, "rna": f"rna/{sample}.tsv"}]}
        return post(server, json.dumps(request)).json()["predictions"][0]

    normal = [sample for sample in served.expected.index if sample.endswith("-11A")][:6]
    with ThreadPoolExecutor(3) as clients:
        answers = pd.DataFrame(clients.map(score, normal)).set_index("sample_id")
    expected = served.model.predict([{"rna": served.folder / f"rna/{sample}.tsv"} for sample in normal])
    assert list(answers.index) == normal and answers["probability_normal"].nunique() > 1
    assert answers["probability_normal"].tolist() == pytest.approx(expected["probability_normal"].tolist(), abs=1e-6)


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ({"rna": "../private.tsv"}, "not under FUSION_INPUT_ROOT"),
        ({"rna": "outside.tsv"}, "not under FUSION_INPUT_ROOT"),
        ({"rna": {"path": "outside.tsv"}}, "not under FUSION_INPUT_ROOT"),
        ({"rna": "rna"}, "is not a file"),
        ({"rna": {"SYN1": 3}}, "the input lacks"),
        ({"slide": [[1, "a"]]}, "slide of sample 0"),
        ({"sample_id": "a"}, "No modality was given"),
    ],
)
def test_a_bad_sample_is_refused_as_mlflow_refuses_it(server, sample, cause):
    reply = post(server, body := json.dumps({"inputs": [sample]}))
    with pytest.raises(MlflowException) as theirs:
        server.mlflow(body)
    assert (reply.status_code, reply.json()["error_code"]) == (400, theirs.value.error_code)
    assert cause in reply.json()["message"] and theirs.value.message.endswith(reply.json()["message"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not valid application/json"),
        (b'{"inputs": [{"rna": "\xff"}]}', "not valid application/json"),
        (b"[" * 5000, "not valid application/json"),
        (b"[]", "exactly one of"),
        (b'{"inputs": [], "instances": []}', "exactly one of"),
        (b'{"inputs": []}', "No sample was given"),
        (b'{"inputs": 3}', "Give a list of samples"),
        (b'{"inputs": [{"dna": 1}]}', "no modality 'dna'"),
        (b'{"inputs": [{"rna": "a\\u0000"}]}', "rna of sample 0"),
        (b'{"inputs": {"rna": ["a"], "slide": []}}', "differ in length"),
        (b'{"dataframe_split": {"columns": ["rna"], "data": [[1, 2]]}}', "rows as long"),
        (b'{"inputs": [], "params": {"explain": "no"}}', "Check explain"),
        (b'{"inputs": [], "params": {"corect": true}}', "Check corect"),
    ],
)
def test_a_malformed_request_is_told_why(server, body, cause):
    reply = post(server, body)
    assert reply.status_code == 400 and cause in reply.json()["message"]


def test_other_types_hosts_and_sizes_are_refused(server):
    body = json.dumps({"inputs": [{"clinical": CLINICAL}]})
    assert post(server, body, "text/plain").status_code == 415
    assert post(server, body, "application/vnd.apache.parquet").status_code == 400
    for table, cause in ((f"rna\n{COUNTS},{SLIDE}", "Expected 1 fields"), (f"rna,rna\n{COUNTS},", "same name")):
        assert cause in post(server, table, "text/csv").json()["message"]
    assert post(server, body, Host="elsewhere.example").status_code == 400

    head = f"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: {JSON}\r\n"
    with socket.create_connection((server.base_url.host, server.base_url.port), 10) as connection:
        connection.sendall(f"{head}Content-Length: {LARGEST_REQUEST + 1}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"  # with none of the body sent
    assert post(server, (b" " * 10**6 for _ in range(LARGEST_REQUEST // 10**6 + 1))).status_code == 413
    assert post(server, body).status_code == 200


def test_it_says_why_it_cannot_start(server):
    with pytest.raises(FusionError, match="Choose another --port"):
        invoke("serve", "nsclc", "--port", server.base_url.port)
    with pytest.raises(FusionError, match="9"):
        invoke("serve", "nsclc", "--version", "9", "--port", free_port())
