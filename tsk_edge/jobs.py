"""Runs independent tasks, such as folds, on several cores or on a cluster, with the same results for any count.

A task is a function without arguments that brings its own random seed. It always computes on one thread, as the order
of a sum depends on the number of threads.
"""

import gc
import os
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import PicklingError
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import uuid4

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from joblib.parallel import LokyBackend, get_active_backend

from tsk_edge.errors import TskEdgeError
from tsk_edge.guards import guarded
from tsk_edge.threads import one_thread

Result = TypeVar("Result")
Task = Callable[[], Result]
WORTH_WORKERS_SECONDS = 6.0  # of waiting tasks. A new worker spends half of that on importing torch and scikit-learn
_GLANCE_SECONDS = 0.05
_WORKER_BYTES, _TIMES_THE_DATA = 500 << 20, 6  # what a worker needs: for its libraries, and for its task
_THIS_PROCESS = uuid4()


class _Outcome(NamedTuple):
    """Of the tasks that one worker has done."""

    results: dict[int, Any]  # by their places. An error is raised in its turn, so that any count names the same cause
    warned: list[warnings.WarningMessage]


def _claim(claims: str, place: int) -> bool:
    """Whether this process is the first to ask for that task. Only one can make a folder of a given name."""
    try:
        os.mkdir(os.path.join(claims, str(place)))
    except FileExistsError:
        return False
    return True


@guarded
def _work(tasks: dict[int, Task[Any]], caller: object, claims: str | None = None) -> _Outcome:
    """What a worker runs: from the last task back, those that no one else has claimed."""
    if claims is not None:
        gc.freeze()  # or each collection goes through all of torch, which takes a second when the worker ends
    results, is_elsewhere = {}, caller != _THIS_PROCESS  # a thread of the caller warns directly
    with _recorded_warnings(is_elsewhere) as warned, one_thread(), parallel_config(backend="sequential"):
        for place, task in reversed(tasks.items()):
            if claims is None or _claim(claims, place):
                try:
                    results[place] = task()
                except TskEdgeError as error:
                    results[place] = error
    return _Outcome(results, warned)


@contextmanager
def _recorded_warnings(wanted: bool = True) -> Iterator[list[warnings.WarningMessage]]:
    if not wanted:
        yield []
        return
    with warnings.catch_warnings(record=True) as warned:
        yield warned


def _memory_bytes() -> float:
    """Of the machine or, if that is less, of the container."""
    sizes = [float("inf")]
    with suppress(AttributeError, ValueError):  # Windows does not say
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)


def _count(n_jobs: int | None, n_bytes: int) -> int:
    """As joblib counts them. But on this machine, all jobs together get at most half of the memory."""
    count = effective_n_jobs(Parallel(n_jobs).n_jobs)
    if count == 1 or not isinstance(get_active_backend()[0], LokyBackend):
        return count
    return max(1, int(min(count, _memory_bytes() / 2 / (_WORKER_BYTES + _TIMES_THE_DATA * n_bytes))))


class _Team(Generic[Result]):
    """This process works from the first task on, and workers from the last back, until they meet."""

    def __init__(self, tasks: Sequence[Task[Result]], n_jobs: int) -> None:
        backend, _ = get_active_backend()
        self._is_local, self._n_workers = isinstance(backend, LokyBackend), min(n_jobs - 1, len(tasks))
        self._parallel = Parallel(
            max(2, self._n_workers) if self._is_local else n_jobs,  # for 1, joblib would start no process
            return_as="generator" if backend.supports_return_generator else "list",
            batch_size=1,
            pre_dispatch="all",
            max_nbytes=None,  # a copy in a shared file could fill /dev/shm, and would be read-only
        )
        self._waiting = dict(enumerate(tasks))
        self._outcomes: Iterable[_Outcome] = []
        self._claims: TemporaryDirectory[str] | None = None
        self._began, self._lock, self._is_over = process_time(), threading.Lock(), threading.Event()
        self.warned: list[warnings.WarningMessage] = []

    def start(self) -> None:
        if self._is_local:
            threading.Thread(target=self._watch, daemon=True).start()
        else:  # the user has chosen workers that are running already, so they get all tasks
            calls = [delayed(_work)({place: task}, _THIS_PROCESS) for place, task in self._waiting.items()]
            self._outcomes = self._parallel(calls)

    def _start_workers(self) -> None:
        self._claims = TemporaryDirectory(prefix="tsk-edge-")
        call = delayed(_work)(dict(self._waiting), _THIS_PROCESS, self._claims.name)
        self._outcomes = self._parallel([call] * min(self._n_workers, len(self._waiting)))

    def _watch(self) -> None:
        """Starts workers once the running task has taken so long that those which wait are worth it."""
        while not self._is_over.wait(_GLANCE_SECONDS):
            with self._lock:
                is_worth_it = (process_time() - self._began) * len(self._waiting) > WORTH_WORKERS_SECONDS
                if is_worth_it and not self._is_over.is_set():
                    with suppress(OSError):  # where no process can be started, this one does it all
                        self._start_workers()
                    return

    def _next_own_task(self) -> Task[Result] | None:
        with self._lock:
            self._began, place = process_time(), next(iter(self._waiting), None)
            if place is None or not self._is_local or (self._claims and not _claim(self._claims.name, place)):
                return None
            return self._waiting.pop(place)

    def _results_of_workers(self) -> dict[int, Any]:
        results: dict[int, Any] = {}
        try:
            for outcome in self._outcomes:
                results |= outcome.results
                self.warned += outcome.warned
        except BrokenProcessPool:
            raise TskEdgeError("a worker process died, perhaps for want of memory; use fewer jobs") from None
        except PicklingError:
            raise TskEdgeError("the model cannot be pickled for a worker process; use one job") from None
        return results

    def results(self) -> Iterator[Result]:
        while task := self._next_own_task():
            yield task()
        theirs = self._results_of_workers() if self._waiting else {}  # workers that came too late are not waited for
        for place in self._waiting:
            if isinstance(theirs[place], TskEdgeError):
                raise theirs[place]
            yield theirs[place]

    def stop(self) -> None:
        """joblib ends its workers on an exception, if they are not done."""
        with self._lock:
            self._is_over.set()
        if isinstance(self._outcomes, Generator):
            with suppress(InterruptedError):
                self._outcomes.throw(InterruptedError())
        if self._claims is not None:
            self._claims.cleanup()


def _warn_once(warned: Iterable[warnings.WarningMessage]) -> None:
    for each in {(each.category, str(each.message)): each for each in warned}.values():
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


@contextmanager
def started(tasks: Sequence[Task[Result]], n_jobs: int | None, n_bytes: int = 0) -> Iterator[Iterator[Result]]:
    """Gives the tasks' results, in order. Before it reads them, the block does one task's worth of work of its own.

    `n_jobs` is scikit-learn's, and counts this process. `n_bytes` is the size of the data that a task reads.
    """
    if not tasks:
        yield iter([])
        return
    if (count := _count(n_jobs, n_bytes)) == 1:
        with one_thread():
            yield (task() for task in tasks)
        return
    team = _Team(tasks, count)
    try:
        with _recorded_warnings() as team.warned, one_thread():
            team.start()
            with parallel_config(backend="sequential"):  # tasks within tasks get no further workers
                yield team.results()
    finally:
        team.stop()
        _warn_once(team.warned)


def run_all(tasks: Sequence[Task[Result]], n_jobs: int | None, n_bytes: int = 0) -> list[Result]:
    """Their results, in order."""
    with one_thread(), started(tasks[1:], n_jobs, n_bytes) as others:
        return [*(task() for task in tasks[:1]), *others]
