"""Where and when a request's work is run."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from tsk_edge.errors import TskEdgeError
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.answers import Answer
from tsk_edge.runtimes.server.connections import Connection, most_connections
from tsk_edge.runtimes.server.memory import SMALL_BYTES, STALLED_SECONDS, Budget, busy, work_bytes

Work = Callable[[Predictor, bytes], Answer]

_TINY_BODY = 4096  # up to here, handing the work to a thread costs more than doing it
_SMALL_MODEL = 20_000
_SMALL_CELLS = 20_000
_WAIT_FOR_ROOM_SECONDS = STALLED_SECONDS + 1  # enough for an answer that no one reads to be dropped


@dataclass
class Job:
    work: Work
    predictor: Predictor
    body: bytes
    has_records: bool  # or else a tensor

    def is_small(self) -> bool:
        """A short body can still be much work: records may leave out columns, and classes may be many."""
        if len(self.body) > SMALL_BYTES:
            return False
        n_columns, n_outputs = self.predictor.rule_base_.row_size, self.predictor.rule_base_.outputs.size
        most_rows = self.body.count(b"{") if self.has_records else len(self.body) // n_columns
        return most_rows <= 1 or most_rows * (n_columns + n_outputs) <= _SMALL_CELLS

    def is_tiny(self) -> bool:
        is_small_model = self.predictor.rule_base_.cells_per_row <= _SMALL_MODEL
        return len(self.body) <= _TINY_BODY and is_small_model and self.is_small()

    def run(self) -> Answer | HTTPException:
        """A refusal is returned, as the traceback of a raised one would keep the parsed body alive."""
        try:
            return self.work(self.predictor, self.body)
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

    async def run(self, job: Job, connection: Connection) -> Answer:
        if job.is_tiny():
            outcome = job.run()
        else:
            queue = self._small if job.is_small() else self._large
            outcome = await queue.run(job, connection)
        if isinstance(outcome, HTTPException):
            raise outcome
        return outcome

    def stop(self) -> None:
        self._small.thread.shutdown()
        self._large.thread.shutdown()
