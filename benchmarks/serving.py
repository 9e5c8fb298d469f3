"""Single-sentence requests on 32 connections, sent by wrk to a server on this machine.

serving.py RUN --peer FOLDER    beside the same server around peers/distilbert_onnx.py's model
serving.py RUN --requests 1000000    errors, memory and answers over a long load
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.request import ProxyHandler, build_opener

import typer
from measuring import ATTNSENT, ROOT, print_table

from lightning_attnsent.inference.results import Prediction
from lightning_attnsent.startup import quick_imports
from lightning_attnsent.tables.writers import read_back

(SENTENCES,) = read_back(ROOT / "data/sample.csv", "text")
# Each sentence ends in a new number, so that no cache helps.
LUA = """
local texts, sent = {%s}, 0
function request()
  sent = sent + 1
  local body = '{"texts":["' .. texts[sent %% #texts + 1] .. ' ' .. sent .. '"]}'
  return wrk.format("POST", "/predict", {["Content-Type"] = "application/json"}, body)
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
        e.connect + e.read + e.write + e.status)
end
"""
fetch = build_opener(ProxyHandler({})).open


def peer_app() -> Any:
    from peers.distilbert_onnx import DistilBert

    from lightning_attnsent.inference.server import create_app
    from lightning_attnsent.inference.texts import as_texts
    from lightning_attnsent.nn.kernels import tune_process

    tune_process()
    model = DistilBert(os.environ["PEER"], threads=1)

    def predict(texts: list[str]) -> list[Prediction]:
        return [
            Prediction(
                model.labels[row.index(max(row))],
                max(row),
                dict(zip(model.labels, row, strict=True)),
            )
            for row in model.probabilities(as_texts(texts)).tolist()
        ]

    predictor: Any = SimpleNamespace(predict=predict, explain_all=None)
    with quick_imports():
        return create_app(predictor, str)


@contextmanager
def started(model: Path, workers: int, peer: bool = False) -> Iterator[tuple[str, int]]:
    """The server's address and process id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command: list[Any] = [ATTNSENT, "serve", model, "--port", str(port), "--workers", str(workers)]
    if peer:
        program = "from lightning_attnsent.inference.server import run; import serving; "
        program += f"run(serving.peer_app(), 'serving:peer_app', '127.0.0.1', {port}, {workers})"
        command = [sys.executable, "-c", program]
    variables = os.environ | {"PEER": str(model), "PYTHONPATH": str(ROOT / "benchmarks")}
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen(command, stderr=log, env=variables)
        try:
            while Path(log.name).read_text().count("startup complete") < workers:
                assert server.poll() is None, Path(log.name).read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", server.pid
        finally:
            server.terminate()
            server.wait()


def load(address: str, seconds: int) -> dict[str, str]:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(LUA % ",".join(f"[=[{json.dumps(text)[1:-1]}]=]" for text in SENTENCES))
        script.flush()
        command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script.name, address]
        printed = subprocess.check_output(command, text=True).splitlines()[-1]
    requests, microseconds, median, slowest, errors = map(float, printed.split())
    return {
        "Requests": f"{requests:.0f}",
        "Requests a second": f"{requests / microseconds * 1e6:,.0f}",
        "Median": f"{median / 1000:.1f} ms",
        "99th percentile": f"{slowest / 1000:.1f} ms",
        "Errors": f"{errors:.0f}",
    }


def speed(run: Path, peer: Path | None, workers: int, seconds: int) -> Iterator[dict[str, str]]:
    for model in filter(None, (run, peer)):
        with started(model, workers, model == peer) as (address, _):
            load(address, 1)
            yield {"Model": model.name, **load(address, seconds)}


def endurance(run: Path, requests: int) -> Iterator[dict[str, str]]:
    from lightning_attnsent import Predictor

    texts, done = SENTENCES[:100], 0
    expected = Predictor.load(run).predict(texts)
    with started(run, workers=1) as (address, pid):
        while done < requests:
            measured = load(address, 20)
            done += int(measured["Requests"])
            with fetch(f"{address}/predict", json.dumps({"texts": texts}).encode()) as response:
                pairs = zip(json.load(response)["predictions"], expected, strict=True)
            gap = max(abs(found["confidence"] - right.confidence) for found, right in pairs)
            kilobytes = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
            yield {
                "Requests so far": f"{done:,}",
                "Errors": measured["Errors"],
                "Memory": f"{int(kilobytes) / 1024:.0f} MB",
                "Largest gap to Predictor": f"{gap:.0e}",
            }


def main(
    run: Path, peer: Path | None = None, workers: int = 1, seconds: int = 8, requests: int = 0
) -> None:
    print_table(endurance(run, requests) if requests else speed(run, peer, workers, seconds))


if __name__ == "__main__":
    typer.run(main)
