"""Joining the texts of concurrent requests into batches."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

_BATCH_CHARACTERS = 100_000  # bounds how long the first request of a batch waits for the rest


class _Waiting(NamedTuple):
    texts: list[str]
    characters: int
    answer: asyncio.Future[list[Any]]


@dataclass
class BatchQueue:
    """Calls `compute` on all the texts that arrived during its last call, so a lone request never
    waits. A batch of more than `quick_characters` runs in a thread, to keep the server responsive;
    a smaller one takes less time than the change of threads would."""

    compute: Callable[[list[str]], list[Any]]
    max_requests: int
    max_characters: int
    quick_characters: int
    _waiting: deque[_Waiting] = field(default_factory=deque)
    _characters: int = 0
    _worker: asyncio.Task[None] | None = None

    def submit(self, texts: list[str]) -> asyncio.Future[list[Any]]:
        """A result for each text. Raises `asyncio.QueueFull` at once if too much is waiting."""
        characters = sum(map(len, texts)) + len(texts)  # an empty text is work too
        if (
            len(self._waiting) >= self.max_requests
            or self._characters + characters > self.max_characters
        ):
            raise asyncio.QueueFull
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(texts, characters, answer))
        self._characters += characters
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return answer

    async def _work(self) -> None:
        while self._waiting:
            await asyncio.sleep(0)  # lets the requests that have already arrived join
            batch, characters = [], 0
            while self._waiting and characters < _BATCH_CHARACTERS:
                batch.append(self._waiting.popleft())
                characters += batch[-1].characters
            self._characters -= characters
            texts = [text for request in batch for text in request.texts]
            try:
                quick = characters <= self.quick_characters
                results = iter(
                    self.compute(texts) if quick else await asyncio.to_thread(self.compute, texts)
                )
                for request in batch:
                    request.answer.set_result(list(islice(results, len(request.texts))))
            except Exception as error:
                for request in batch:
                    if not request.answer.done():
                        request.answer.set_exception(error)
