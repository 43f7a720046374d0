"""Keeps torch, OpenMP and BLAS to one thread for a while."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_BLAS_LIMITS: list[Any] = []  # they hold for the whole process, so only the last thread to leave may lift the first


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> tuple[Any, Any]:
    """OpenMP's and BLAS's. Finding them is slow, and only an import brings another."""
    found = ThreadpoolController()
    return found.select(user_api="openmp"), found.select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads that share a core with other work wait for each other, which can take ten times as long as one alone."""
    n_threads, (openmp, blas) = torch.get_num_threads(), _libraries(len(sys.modules))
    with _LOCK:
        _BLAS_LIMITS.append(blas.limit(limits=1))
    try:
        with openmp.limit(limits=1):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(n_threads)
        with _LOCK:
            _BLAS_LIMITS.pop().restore_original_limits()
