"""A model behind HTTP. Texts are never logged, nor repeated in an error."""

import asyncio
import os
import secrets
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import parse_qs

import torch
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response, security
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from lightning_attnsent.errors import UserError
from lightning_attnsent.inference.predictor import Predictor
from lightning_attnsent.inference.queueing import BatchQueue
from lightning_attnsent.inference.results import Explanation, Prediction

TOKEN_VARIABLE = "ATTNSENT_TOKEN"
MAX_BODY_BYTES = 1_000_000
MAX_PREDICTED_TEXTS, MAX_EXPLAINED_TEXTS = 1000, 16  # in one request
MAX_WAITING_PREDICTIONS, MAX_WAITING_EXPLANATIONS = 1024, 32  # requests, in each worker
MAX_WAITING_CHARACTERS = 8_000_000
MAX_CONNECTIONS = 2048
SHUTDOWN_SECONDS = 30


class TextsToPredict(BaseModel):
    model_config = ConfigDict(extra="forbid")
    texts: list[str] = Field(max_length=MAX_PREDICTED_TEXTS, fail_fast=True)


class TextsToExplain(TextsToPredict):
    texts: list[str] = Field(max_length=MAX_EXPLAINED_TEXTS, fail_fast=True)


class Predictions(BaseModel):
    predictions: list[Prediction]


class WeighedWord(BaseModel):
    text: str
    start: int
    end: int
    weight: float


class Explained(BaseModel):
    prediction: Prediction
    words: list[WeighedWord]


class Explanations(BaseModel):
    explanations: list[Explained]


class Problem(BaseModel):
    detail: str


def create_app(predictor: Predictor, page: Callable[[Explanation | None], str]) -> FastAPI:
    """`page` renders the form, with the explanation of the text that was typed into it."""
    torch.set_num_threads(1)  # batches are small, so more cores do more as more workers
    predictor.predict("Load the kernels before the first request.")
    predicting = BatchQueue(
        predictor.predict, MAX_WAITING_PREDICTIONS, MAX_WAITING_CHARACTERS, quick_characters=8000
    )
    explaining = BatchQueue(
        predictor.explain_all, MAX_WAITING_EXPLANATIONS, MAX_WAITING_CHARACTERS, quick_characters=0
    )
    token = os.environ.get(TOKEN_VARIABLE)
    guarded = APIRouter(dependencies=[Depends(_token_check(token))] if token else [])

    @guarded.post("/predict", **_described(TextsToPredict, Predictions))
    async def predict(request: Request) -> Response:
        """The label and calibrated probabilities of each text, in order."""
        found = await _answer(predicting, await _texts(request, TextsToPredict))
        return Response(to_json({"predictions": found}), media_type="application/json")

    @guarded.post("/explain", **_described(TextsToExplain, Explanations))
    async def explain(request: Request) -> Any:
        """What each word adds to the log-odds of its text's predicted label."""
        found = await _answer(explaining, await _texts(request, TextsToExplain))
        return {"explanations": [_explained(explanation) for explanation in found]}

    @guarded.api_route("/", methods=["GET", "POST"], include_in_schema=False)
    async def form(request: Request) -> Response:
        typed = parse_qs((await _body(request)).decode(errors="replace")).get("text")
        return HTMLResponse(page((await _answer(explaining, typed[:1]))[0] if typed else None))

    # FastAPI's own pages for the description would load scripts from other hosts.
    app = FastAPI(title="lightning-attnsent", version="1", docs_url=None, redoc_url=None)
    app.include_router(guarded)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is loaded, and needs no token."""
        return {"status": "ok"}

    return app


def check_address(host: str, no_token: bool) -> None:
    if not (
        host in ("127.0.0.1", "::1", "localhost") or os.environ.get(TOKEN_VARIABLE) or no_token
    ):
        raise UserError(
            f"Other machines could use the model at {host}. Put a secret in the environment "
            f"variable {TOKEN_VARIABLE}, or add --no-token to let anyone in."
        )


def run(app: FastAPI, factory: str, host: str, port: int, workers: int) -> None:
    """Serve `app`. Several workers each make their own, with the function at the path `factory`."""
    # uvicorn finishes the requests in flight, and then passes the signal on to this handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.run(
        factory if workers > 1 else app,
        factory=workers > 1,
        host=host,
        port=port,
        workers=workers,
        access_log=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=60,  # importing torch can take long on a busy machine
    )


def _explained(explanation: Explanation) -> Explained:
    words = [
        WeighedWord(text=explanation.text[start:end], start=start, end=end, weight=weight)
        for start, end, weight in explanation.words
    ]
    return Explained(prediction=explanation.prediction, words=words)


def _token_check(token: str) -> Callable[..., Any]:
    """Programs send the token as a bearer token. A browser asks for it as a password."""

    async def check(
        bearer: Annotated[Any, Depends(security.HTTPBearer(auto_error=False))],
        basic: Annotated[Any, Depends(security.HTTPBasic(auto_error=False))],
    ) -> None:
        given = bearer.credentials if bearer else basic.password if basic else ""
        if not secrets.compare_digest(given.encode(), token.encode()):
            advice = "Send the header 'Authorization: Bearer TOKEN' with the server's token."
            raise HTTPException(401, advice, {"WWW-Authenticate": 'Basic realm="attnsent"'})

    return check


def _described(body: type[BaseModel], answer: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI description of a route that reads its own body."""
    content = {"application/json": {"schema": body.model_json_schema()}}
    problems = {
        401: "The token is missing or wrong.",
        413: f"The body has more than {MAX_BODY_BYTES:,} bytes.",
        422: "The body is not JSON of the described form.",
        503: "Too many requests are waiting.",
    }
    return {
        "response_model": answer,
        "responses": {code: {"model": Problem, "description": d} for code, d in problems.items()},
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
    }


async def _body(request: Request) -> bytearray:
    body, announced = bytearray(), int(request.headers.get("content-length", 0))
    try:
        if announced <= MAX_BODY_BYTES:
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    break
    except ClientDisconnect:
        raise HTTPException(400, "The connection closed before the body ended.") from None
    if max(announced, len(body)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"The body has more than {MAX_BODY_BYTES:,} bytes. Send less.")
    return body


async def _texts(request: Request, form: type[TextsToPredict]) -> list[str]:
    """Not left to FastAPI, which reads a body of any size and repeats the input in its errors."""
    try:
        return form.model_validate_json(await _body(request)).texts
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "body"
        advice = 'Send JSON like {"texts": ["Great food"]}.'
        raise HTTPException(422, f"{place:.40}: {first['msg']}. {advice}") from None


def _answer(queue: BatchQueue, texts: list[str]) -> asyncio.Future[list[Any]]:
    try:
        return queue.submit(texts)
    except asyncio.QueueFull:
        busy = "Too many requests are waiting. Try again in a moment."
        raise HTTPException(503, busy, {"Retry-After": "1"}) from None
