"""Where and when a request's work is run."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from tsk_edge.errors import TskEdgeError
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.server.answers import answer_records, answer_records_together
from tsk_edge.runtimes.server.connections import Connection, most_connections
from tsk_edge.runtimes.server.inference import Answer, Message, NeedsTime
from tsk_edge.runtimes.server.memory import SMALL_BYTES, STALLED_SECONDS, Budget, busy, work_bytes
from tsk_edge.runtimes.server.models import Loaded
from tsk_edge.runtimes.server.protocol import answer_tensors, answer_tensors_together

_TINY_BODY = 4096  # up to here, handing the work to a thread costs more than doing it
_SMALL_MODEL = 20_000
_SMALL_CELLS = 20_000
_SHORT_ANSWER, _MOST_TOGETHER = 1000, 32  # numbers, and requests
_WAIT_FOR_ROOM_SECONDS = STALLED_SECONDS + 1  # enough for an answer that no one reads to be dropped


@dataclass
class Job:
    name: str  # of the model
    model: Loaded
    message: Message
    query: bytes
    has_records: bool  # or else a tensor
    has_time: bool = False  # as it is among the large ones
    answer: Answer | None = None  # once it has run together with others

    def __post_init__(self) -> None:
        body = self.message.body
        self._most_rows = body.count(b"{", 0, SMALL_BYTES) if self.has_records else len(body) // self.model.row_size

    def is_small(self) -> bool:
        """A short body can still be much work: records may leave out columns, and classes may be many."""
        if self.has_time or len(self.message.body) > SMALL_BYTES:
            return False
        return self._most_rows <= 1 or self._most_rows * (self.model.row_size + self.model.n_outputs) <= _SMALL_CELLS

    def is_tiny(self) -> bool:
        return len(self.message.body) <= _TINY_BODY and self.model.cells_per_row <= _SMALL_MODEL and self.is_small()

    def may_share_a_run(self) -> bool:
        """Of a tiny one. Its answer must be short, as it then waits outside any budget."""
        return not self.query and self._most_rows * self.model.n_outputs <= _SHORT_ANSWER

    def run(self) -> Answer | HTTPException:
        """A refusal is returned, as the traceback of a raised one would keep the parsed body alive."""
        (predictor, monitor, *_), (body, json_length) = self.model, self.message
        try:
            if self.has_records:
                return answer_records(predictor, body, self.query, monitor, self.has_time)
            return answer_tensors(self.name, predictor, body, json_length, self.query, monitor, self.has_time)
        except TskEdgeError as error:
            return HTTPException(400, str(error))
        except MemoryError:
            return busy()


def run_together(jobs: list[Job]) -> None:
    """They are for one model and one protocol. If any is bad or unusual, all are left without an answer."""
    first, messages = jobs[0], [job.message for job in jobs]
    with suppress(TskEdgeError, MemoryError):
        if first.has_records:
            answers = answer_records_together(first.model, messages)
        else:
            answers = answer_tensors_together(first.name, first.model, messages)
        for job, answer in zip(jobs, answers or (), strict=False):
            job.answer = answer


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
                await self._budget.wait_to_hold(connection, work_bytes(len(job.message.body)), _WAIT_FOR_ROOM_SECONDS)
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
        self._ready: dict[tuple[Predictor, bool], list[Job]] = {}  # by model and protocol

    async def _share_a_run(self, job: Job, connection: Connection) -> None:
        """With the requests that have arrived already, as one run costs little more for several rows than for one."""
        key = job.model.predictor, job.has_records
        jobs = self._ready.setdefault(key, [])
        jobs.append(job)
        n_seen = 0 if connection.has_company() else len(jobs)
        while n_seen < len(jobs) < _MOST_TOGETHER and self._ready.get(key) is jobs:
            n_seen = len(jobs)
            for _ in range(2):  # in one turn of the loop a request is read, and in the next it gets this far
                await asyncio.sleep(0)
        if self._ready.get(key) is jobs:
            run_together(self._ready.pop(key))

    async def _outcome(self, job: Job, connection: Connection) -> Answer | HTTPException:
        with suppress(NeedsTime):
            if job.is_tiny():
                if job.may_share_a_run():
                    await self._share_a_run(job, connection)
                return job.answer or job.run()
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
