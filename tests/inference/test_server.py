"""The real server, started as a user starts it, on this machine's own address."""

import asyncio
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest
import schemathesis

from lightning_attnsent import Predictor, UserError, cli
from lightning_attnsent.inference.queueing import BatchQueue
from lightning_attnsent.inference.server import MAX_BODY_BYTES, check_address

ROOT = Path(__file__).parents[2]
SECONDS = 240
NUMBERS = ("confidence", "probabilities")
# Data memory is capped at 3 GB, and processor time at 200 s.
CAPPED = 'ulimit -d 3000000 -t 200; exec "$@"'


class Server(NamedTuple):
    process: subprocess.Popen
    log: object
    port: int

    def connect(self):
        return HTTPConnection("127.0.0.1", self.port, timeout=SECONDS)

    def ask(self, path, body=None, headers=()):
        with closing(self.connect()) as connection:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, body, dict(headers))
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def all_but_the_last_byte(self, path, texts, headers=()):
        connection, body = self.connect(), json.dumps({"texts": texts}).encode()
        connection.request("POST", path, body[:-1], {"Content-Length": len(body), **dict(headers)})
        return connection


def wait_for(pattern, log, process, times=1):
    deadline = time.monotonic() + SECONDS
    while len(found := re.findall(pattern, log.read_text())) < times:
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
    return found[0]


@contextmanager
def serving(run, log, workers=1, token=""):
    command = [sys.executable, "-c", "from lightning_attnsent.cli import main; main()", "serve"]
    command += [run, "--port", "0", "--workers", str(workers)]
    with log.open("w") as file:
        process = subprocess.Popen(
            ["bash", "-c", CAPPED, "bash", *command],
            stdout=file,
            stderr=file,
            env=os.environ | {"ATTNSENT_TOKEN": token},
            start_new_session=True,
        )
    try:
        wait_for("startup complete", log, process, workers)
        yield Server(process, log, int(wait_for(r"http://127.0.0.1:(\d+)", log, process)))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    with serving(trained, tmp_path_factory.mktemp("server") / "log") as running:
        yield running
        assert "Traceback" not in running.log.read_text()


def test_concurrent_requests_get_the_predictors_answers(server, trained):
    requests = [["great " * n + "but rude staff", "", "好 😍"][: n % 4] for n in range(64)]
    requests += [["bland " * 5000]]
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda texts: server.ask("/predict", {"texts": texts}), requests)
    predictor = Predictor.load(trained)
    for texts, (status, answer) in zip(requests, answers, strict=True):
        assert status == 200
        assert answer["predictions"] == [
            asdict(p) | {key: pytest.approx(getattr(p, key), abs=1e-5) for key in NUMBERS}
            for p in predictor.predict(texts)
        ]
    (found,) = server.ask("/explain", {"texts": ["great food"]})[1]["explanations"]
    assert [word["text"] for word in found["words"]] == ["great", "food"]
    assert [word["weight"] for word in found["words"]] == pytest.approx(
        [word.weight for word in predictor.explain("great food").words], abs=1e-4
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", b'{"texts": ["secret', 422, "Invalid JSON"),
        ("/predict", b"\xff\xfe", 422, "Invalid JSON"),
        ("/predict", b'{"texts": ["secret \\ud83d"]}', 422, "Invalid JSON"),
        ("/predict", b"[" * 100_000, 422, "Invalid JSON"),
        ("/predict", b'{"texts": ["secret", NaN]}', 422, "texts.1: Input should be a valid string"),
        ("/predict", {"texts": "secret"}, 422, "texts: Input should be a valid array"),
        ("/predict", {}, 422, "texts: Field required"),
        ("/predict", {"texts": ["secret"] * 1001}, 422, "at most 1000"),
        ("/explain", {"texts": ["secret"] * 17}, 422, "at most 16"),
        ("/predict", {"texts": ["a" * MAX_BODY_BYTES]}, 413, "1,000,000 bytes"),
        ("/predict", [b"a" * 100_000] * 11, 413, "1,000,000 bytes"),  # in chunks, with no length
        ("/", b"text=" + b"a" * MAX_BODY_BYTES, 413, "1,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_gets_its_cause_and_no_text_is_repeated(server, path, body, status, cause):
    found, answer = server.ask(path, body)
    assert found == status and cause in answer["detail"]
    assert "secret" not in answer["detail"] + server.log.read_text()


def test_a_huge_body_is_refused_before_it_is_sent(server):
    assert server.ask("/predict", b"", {"Content-Length": 10**12})[0] == 413


def test_the_largest_requests_are_answered(server):
    assert len(server.ask("/predict", {"texts": ["fine"] * 1000})[1]["predictions"]) == 1000
    (long,) = server.ask("/explain", {"texts": ["bad " * 249_000]})[1]["explanations"]
    assert long["prediction"]["flag"] == "truncated"


def test_a_full_queue_gives_503_and_the_server_recovers(server):
    waiting = [server.all_but_the_last_byte("/explain", ["bad food " * 40] * 4) for _ in range(150)]
    waiting.pop().close()  # a client that gives up
    for connection in waiting:
        connection.send(b"}")
    assert {connection.getresponse().status for connection in waiting} == {200, 503}
    for connection in waiting:
        connection.close()
    assert server.ask("/explain", {"texts": ["fine"]})[0] == 200


def test_waiting_requests_share_one_call_and_a_failure_does_not_stop_the_queue():
    calls = []

    def compute(texts):
        calls.append(texts)
        return [10 // len(text) for text in texts]

    async def requests():
        queue = BatchQueue(compute, max_requests=2, max_characters=20, quick_characters=5)
        with pytest.raises(ZeroDivisionError):
            await queue.submit([""])
        with pytest.raises(asyncio.QueueFull):
            queue.submit(["a" * 21])
        answers = [queue.submit(["a", "bb"]), queue.submit(["ccccc"])]
        with pytest.raises(asyncio.QueueFull):
            queue.submit(["d"])
        return await asyncio.gather(*answers)

    assert asyncio.run(requests()) == [[10, 5], [2]]
    assert calls == [[""], ["a", "bb", "ccccc"]]


def test_the_server_does_what_its_description_says(server):
    description = schemathesis.openapi.from_url(f"http://127.0.0.1:{server.port}/openapi.json")
    operations = [found.ok() for found in description.get_all_operations()]
    assert {operation.path for operation in operations} == {"/predict", "/explain", "/health"}

    @hypothesis.settings(max_examples=60, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(
        hypothesis.strategies.one_of(
            operation.as_strategy(generation_mode=mode)
            for operation in operations
            for mode in schemathesis.GenerationMode
        )
    )
    def check(case):
        case.call_and_validate(timeout=SECONDS)

    check()


def test_a_typed_sentence_shows_its_heatmap_without_an_outside_request(server):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    address, requested, typed = f"http://127.0.0.1:{server.port}/", [], 'great "food" <b>好 😍'
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-background-networking"]
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.set_default_timeout(SECONDS * 1000)
        page.on("request", lambda request: requested.append(request.url))
        page.goto(address)
        page.get_by_label("Text").fill(typed)
        page.keyboard.press("Enter")
        assert page.locator(".review").inner_text().strip() == typed
        assert page.get_by_label("Text").input_value() == typed
        assert "great" in page.locator(".review span[title]").all_inner_texts()
        assert "positive" in page.locator("article").inner_text()
    assert requested == [address, address]


def test_another_address_needs_a_token_or_the_flag(monkeypatch):
    monkeypatch.setenv("ATTNSENT_TOKEN", "")
    with pytest.raises(UserError, match="ATTNSENT_TOKEN"):
        check_address("0.0.0.0", no_token=False)
    check_address("0.0.0.0", no_token=True)
    monkeypatch.setenv("ATTNSENT_TOKEN", "made-up")
    check_address("0.0.0.0", no_token=False)


def test_workers_check_the_token_and_finish_their_requests_on_sigterm(trained, tmp_path):
    body, bearer = {"texts": ["secret food"]}, {"Authorization": "Bearer made-up"}
    with serving(trained, tmp_path / "log", workers=2, token="made-up") as server:
        in_flight = server.all_but_the_last_byte("/predict", body["texts"], bearer)
        for path in ("/predict", "/explain", "/"):
            for wrong in ("", "Bearer other", "Bearer é"):
                assert server.ask(path, body, {"Authorization": wrong})[0] == 401
        assert server.ask("/predict", body, {"Authorization": "Basic Om1hZGUtdXA="})[0] == 200
        assert server.ask("/health") == (200, {"status": "ok"})
        server.process.terminate()
        wait_for("Shutting down", server.log, server.process, times=2)
        in_flight.send(b"}")
        assert len(json.load(in_flight.getresponse())["predictions"]) == 1
        assert server.process.wait(SECONDS) == 0
    assert "secret" not in server.log.read_text()


def test_the_walkthrough_prints_what_its_page_shows(tmp_path, monkeypatch, command, capsys, tiny):
    """With a tiny model and no network, so numbers and phrases differ."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(ROOT / "data")
    page = (ROOT / "docs/from-csv-to-server.md").read_text()
    steps = re.findall(r"```bash\n(.*?)```\n\n```text\n(.*?)```", page, re.S)
    assert len(steps) == page.count("```bash")
    port, local = None, os.environ | {"no_proxy": "127.0.0.1"}
    with ExitStack() as stack:
        for script, shown in steps:
            program, action, *arguments = shlex.split(script)
            if program != "attnsent":
                line = ["bash", "-ec", script.replace(":8000", f":{port}")]
                printed = subprocess.check_output(line, text=True, env=local)
            elif action == "train":
                assert command(*arguments, *tiny, "trainer.max_epochs=4") == 0
                printed = capsys.readouterr().out
            elif action == "serve":
                server = stack.enter_context(serving(arguments[0], tmp_path / "log"))
                port, printed = server.port, server.log.read_text()
            else:
                cli.app([action, *arguments], standalone_mode=False)
                printed = capsys.readouterr().out
            for line in shown.splitlines():
                if not line.startswith(("...", "    ")):
                    assert without_numbers(line) in without_numbers(printed)


def without_numbers(text):
    return re.sub(r"[\d.█\s]+", " ", text).strip()
