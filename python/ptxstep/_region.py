"""Marks the part of a program that `ptxstep capture --profiler-range` records."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_depth = 0


def _captured_driver() -> ctypes.CDLL | None:
    """A program that is not being captured is left alone, as is any profiler that it has."""
    if not os.environ.get("PTXSTEP_CAPTURE"):
        return None
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    # Capture attaches when CUDA starts, which the program may leave until inside the region.
    driver.cuInit(0)
    return driver


@contextmanager
def region() -> Iterator[None]:
    """Under `ptxstep capture --profiler-range`, only the launches made inside this are recorded."""
    global _depth
    driver = _captured_driver()
    with _lock:
        _depth += 1
        if driver and _depth == 1:
            driver.cuProfilerStart()
    try:
        yield
    finally:
        with _lock:
            _depth -= 1
            if driver and _depth == 0:
                driver.cuProfilerStop()
