"""Dynamic batching: one queue for each model, ahead of all its replicas, so that a call through Ray carries a batch."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable, Hashable

from ._model import Arrays, Description, join, rows_of, split
from ._protocol import RequestError


@dataclasses.dataclass(eq=False)
class _Waiting:
    inputs: Arrays
    key: Hashable | None
    arrival: float
    result: asyncio.Future[Arrays]


class Batcher:
    """Joins the requests that gather while `slots` batches are running. It belongs to one event loop."""

    def __init__(
        self, model: Description, execute: Callable[[Arrays], Awaitable[Arrays]], slots: int, max_delay: float
    ) -> None:
        self._model, self._execute, self._free, self._max_delay = model, execute, slots, max_delay
        self._queue: list[_Waiting] = []
        self._timer: asyncio.TimerHandle | None = None
        # The loop holds its tasks only weakly.
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, inputs: Arrays) -> Arrays:
        future = asyncio.get_running_loop().create_future()
        request = _Waiting(inputs, self._model.join_key(inputs), time.monotonic(), future)
        self._queue.append(request)
        self._dispatch()
        try:
            return await request.result
        except asyncio.CancelledError:
            if request in self._queue:
                self._queue.remove(request)
            raise

    def _dispatch(self) -> None:
        if self._timer:
            self._timer.cancel()
        while self._free and self._queue:
            batch, is_full = self._oldest_batch()
            wait = batch[0].arrival + self._max_delay - time.monotonic()
            if wait > 0 and not is_full:
                self._timer = asyncio.get_running_loop().call_later(wait, self._dispatch)
                return
            self._queue = [request for request in self._queue if request not in batch]
            self._free -= 1
            task = asyncio.create_task(self._answer(batch))
            self._tasks.add(task)
            task.add_done_callback(self._release)

    def _release(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._free += 1
        self._dispatch()

    def _oldest_batch(self) -> tuple[list[_Waiting], bool]:
        """The oldest request with those that can join it, and whether there is no point in waiting for more."""
        first = self._queue[0]
        if first.key is None:
            return [first], True
        batch: list[_Waiting] = []
        room = self._model.rows[-1]
        for request in self._queue:
            if request.key == first.key:
                if rows_of(request.inputs) > room:
                    return batch, True
                room -= rows_of(request.inputs)
                batch.append(request)
        return batch, room == 0

    async def _answer(self, batch: list[_Waiting]) -> None:
        calls = [request.inputs for request in batch]
        try:
            results = split(await self._execute(join(calls)), calls)
        except Exception as error:
            if isinstance(error, RequestError) and error.status == 400 and len(batch) > 1:
                # The engine refused someone's input. Halving finds whose, and the others get their answers.
                await self._answer(batch[: len(batch) // 2])
                await self._answer(batch[len(batch) // 2 :])
                return
            for request in batch:
                if not request.result.done():
                    request.result.set_exception(error)
            return
        for request, outputs in zip(batch, results, strict=True):
            if not request.result.done():
                request.result.set_result(outputs)
