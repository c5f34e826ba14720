"""Times the steps of a workload, in turns that the caller asks for."""

import statistics
import sys
import time
from collections.abc import Callable

import torch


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
        print(statistics.median(finished), statistics.median(issued), flush=True)
