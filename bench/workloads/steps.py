"""Times the steps of a workload, in turns that the caller asks for."""

import os
import statistics
import sys
import time
from collections.abc import Callable

import torch

CORES = sorted(os.sched_getaffinity(0))


def pin_threads() -> None:
    """Cores differ in speed by far more than capture costs, so every process uses the same two."""
    *_, for_others, for_main = CORES
    for thread in map(int, os.listdir("/proc/self/task")):
        os.sched_setaffinity(thread, {for_main if thread == os.getpid() else for_others})


def serve(step: Callable[[], object], counts: list[str]) -> None:
    """For each count of steps, given in `counts` or on lines of standard input, prints the median
    seconds that a step took, and those that the host took to issue one."""
    for count in counts or sys.stdin:
        issued, finished = [], []
        for _ in range(int(count)):
            start = time.perf_counter()
            with torch.cuda.nvtx.range("step"):
                step()
            issued.append(time.perf_counter() - start)
            torch.cuda.synchronize()
            finished.append(time.perf_counter() - start)
        pin_threads()
        print(statistics.median(finished), statistics.median(issued), flush=True)
