"""Runs rows side by side in worker processes, in phases, so that no measurement is disturbed by other work."""

import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait

from .results import Result
from .rows import Row
from .settings import Settings


def _work(row: Row, settings: Settings, parent: Connection) -> None:
    def wait_for(phase: str) -> None:
        parent.send(phase)
        parent.recv()

    try:
        from .worker import run_row

        with tempfile.TemporaryDirectory() as empty:
            if "cold" in settings.extras:
                # NVRTC keeps a cache of its own.
                os.environ.update(BURNISH_CACHE_DIR=empty, CUDA_CACHE_DISABLE="1")
            result = run_row(row, settings, wait_for)
    except Exception as error:
        traceback.print_exc()
        result = {"failure": f"{type(error).__name__}: {error}"}
    parent.send(result)
    # Exiting tears down a CUDA context, which would disturb the row that is timed next.
    parent.poll(None)


class _Worker:
    def __init__(self, row: Row, settings: Settings) -> None:
        context = multiprocessing.get_context("spawn")
        self.row = row
        self.pipe, child = context.Pipe()
        self.process = context.Process(target=_work, args=(row, settings, child))
        self.process.start()
        child.close()
        #: The phase that it is in or waiting to start: setup, peers, export, build and time, in that order.
        self.phase = "setup"
        self.is_waiting = False
        self.result: Result | None = None

    @property
    def is_busy(self) -> bool:
        return not self.is_waiting and self.result is None

    def proceed(self) -> None:
        self.is_waiting = False
        try:
            self.pipe.send(None)
        except OSError:
            self.stop("the worker died while waiting")

    def receive(self) -> None:
        try:
            message = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join()
            message = {"failure": f"the worker died with exit code {self.process.exitcode}"}
        if isinstance(message, str):
            self.phase, self.is_waiting = message, True
        else:
            self.result = message

    def stop(self, reason: str) -> None:
        self.process.kill()
        self.is_waiting = False
        self.result = self.result or {"failure": reason}


def run_rows(
    rows: Sequence[Row], settings: Settings, wave: int, timeout: float, serial_peers: bool
) -> Iterator[tuple[Row, Result]]:
    """Prepares and exports all `rows` at once, then builds `wave` at a time, and gives each result once it is timed.

    Builds take turns at measuring by the library's own lock, of which PyTorch's GPU work knows nothing. They also fill
    every core with compiling, so they lose little by going in waves, and a run that is cut short has rows to show.
    A row is given up if its preparing, building or timing takes `timeout` seconds.
    """
    start = time.monotonic()
    workers = [_Worker(row, settings) for row in rows]

    def on_message(worker: _Worker) -> None:
        if worker.result is None:
            print(f"[{time.monotonic() - start:4.0f} s] {worker.row}: ready for {worker.phase}", file=sys.stderr)
        for each in workers:
            if each.is_waiting and _may_prepare(each.phase, workers, serial_peers):
                each.proceed()

    def run_phase(phase: str, members: Sequence[_Worker]) -> None:
        for worker in members:
            if worker.is_waiting and worker.phase == phase:
                worker.proceed()
        _until_idle(members, time.monotonic() + timeout, on_message)

    try:
        run_phase("setup", workers)
        for first in range(0, len(workers), wave):
            members = workers[first : first + wave]
            run_phase("build", members)
            for worker in members:
                run_phase("time", [worker])
                yield worker.row, worker.result or {"failure": f"out of time while waiting for {worker.phase}"}
            _end(members)
    finally:
        _end(workers)


def _end(workers: Sequence[_Worker]) -> None:
    for worker in workers:
        if worker.result is None:
            worker.stop("the run ended")
        worker.pipe.close()
    for worker in workers:
        worker.process.join()


def _may_prepare(phase: str, workers: Sequence[_Worker], serial_peers: bool) -> bool:
    if phase == "peers":
        return not (serial_peers and any(worker.is_busy and worker.phase == "peers" for worker in workers))
    return phase == "export"


def _until_idle(workers: Sequence[_Worker], deadline: float, on_message: Callable[[_Worker], None]) -> None:
    while busy := [worker for worker in workers if worker.is_busy]:
        ready = wait([worker.pipe for worker in busy], max(deadline - time.monotonic(), 0))
        for worker in busy:
            if worker.pipe in ready:
                worker.receive()
                on_message(worker)
            elif not ready:
                worker.stop(f"out of time in {worker.phase}")
                worker.process.join()
