"""Where and when a request's work is run."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from tsk_edge.errors import TskEdgeError
from tsk_edge.runtimes.server.connections import Connection, most_connections
from tsk_edge.runtimes.server.inference import Answer, NeedsTime
from tsk_edge.runtimes.server.memory import SMALL_BYTES, STALLED_SECONDS, Budget, busy, work_bytes
from tsk_edge.runtimes.server.models import Loaded

Work = Callable[..., Answer]  # it takes the predictor and the body, and `monitor` and `has_time` by name

_TINY_BODY = 4096  # up to here, handing the work to a thread costs more than doing it
_SMALL_MODEL = 20_000
_SMALL_CELLS = 20_000
_WAIT_FOR_ROOM_SECONDS = STALLED_SECONDS + 1  # enough for an answer that no one reads to be dropped


@dataclass
class Job:
    work: Work
    model: Loaded
    body: bytes
    has_records: bool  # or else a tensor
    has_time: bool = False  # as it is among the large ones

    def is_small(self) -> bool:
        """A short body can still be much work: records may leave out columns, and classes may be many."""
        if self.has_time or len(self.body) > SMALL_BYTES:
            return False
        n_columns, n_outputs = self.model.row_size, self.model.n_outputs
        most_rows = self.body.count(b"{") if self.has_records else len(self.body) // n_columns
        return most_rows <= 1 or most_rows * (n_columns + n_outputs) <= _SMALL_CELLS

    def is_tiny(self) -> bool:
        return len(self.body) <= _TINY_BODY and self.model.cells_per_row <= _SMALL_MODEL and self.is_small()

    def run(self) -> Answer | HTTPException:
        """A refusal is returned, as the traceback of a raised one would keep the parsed body alive."""
        try:
            return self.work(self.model.predictor, self.body, monitor=self.model.monitor, has_time=self.has_time)
        except TskEdgeError as error:
            return HTTPException(400, str(error))
        except MemoryError:
            return busy()


class _Queue:
    """One thread, and the requests that wait for it."""

    def __init__(self, budget: Budget | None) -> None:
        self.thread = ThreadPoolExecutor(1)
        self._budget, self._turn = budget, asyncio.Lock()
        self._length, self._most = 0, most_connections() // 3  # two full queues leave room for health checks

    async def run(self, job: Job, connection: Connection) -> Answer | HTTPException:
        if self._length >= self._most:
            raise busy("the server has too many requests waiting; try again")
        self._length += 1
        try:
            async with self._turn:
                return await self._run_now(job, connection)
        finally:
            self._length -= 1

    async def _run_now(self, job: Job, connection: Connection) -> Answer | HTTPException:
        try:
            if self._budget is not None and not connection.is_gone:
                await self._budget.wait_to_hold(connection, work_bytes(len(job.body)), _WAIT_FOR_ROOM_SECONDS)
            if connection.is_gone:
                raise HTTPException(400, "the client left before its turn")
            return await asyncio.get_running_loop().run_in_executor(self.thread, job.run)
        finally:
            if self._budget is not None:
                self._budget.release(connection)


class Workers:
    """Large requests run one at a time, as each unpacks to many times its size. Small ones do not wait for them."""

    def __init__(self, budget: Budget) -> None:
        self._small, self._large = _Queue(budget=None), _Queue(budget)

    async def _outcome(self, job: Job, connection: Connection) -> Answer | HTTPException:
        with suppress(NeedsTime):
            if job.is_tiny():
                return job.run()
            if job.is_small():
                return await self._small.run(job, connection)
        job.has_time = True
        return await self._large.run(job, connection)

    async def run(self, job: Job, connection: Connection) -> Answer:
        outcome = await self._outcome(job, connection)
        if isinstance(outcome, HTTPException):
            raise outcome
        return outcome

    def stop(self) -> None:
        self._small.thread.shutdown()
        self._large.thread.shutdown()
