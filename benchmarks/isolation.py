"""Gives a measurement a process of its own, free of another's heap, threads and tracers."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def apart(measure: Callable[..., str], *arguments: Any) -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _use_default_start_method) as pool:
        print(pool.submit(measure, *arguments).result(), flush=True)


def _use_default_start_method() -> None:
    # A spawned process would otherwise spawn its loader's workers too.
    multiprocessing.set_start_method(multiprocessing.get_all_start_methods()[0], force=True)
