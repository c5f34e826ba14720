"""Times the kernels of examples/triton under ptxstep.cpu() and under TRITON_INTERPRET=1.

PYTHONPATH=build/python python bench/triton_speed.py [small|large] [KERNEL...]

The interpreter needs PyTorch, so both sides get its tensors. Each side is a process of its own,
with an empty cache, and the two take turns. A time is the best of the turns, and the compile time
is what the first call takes beyond that. CPU time counts every thread, so more cores do not cut it.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

TURNS = 5
F16, F32, LABELS = "float16", "float32", "int64"
Arguments = list[tuple[str, tuple[int, ...]]]


def workloads(scale: int) -> dict[str, Arguments]:
    """The small sizes are those of a unit test, and the large have 16 times the rows."""
    rows, side = 64 * scale**2, 128 * scale
    matrix = (rows, 781)
    return {
        "swiglu": [(F32, (1000 * rows,))] * 3,
        "softmax": [(F32, matrix)] * 2,
        "layer_norm": [(F16, matrix)] * 2 + [(F16, matrix[1:])] * 2,
        "cross_entropy": [(F32, (rows // 4,)), (F32, (rows // 4, 5000)), (LABELS, (rows // 4,))],
        "matmul": [(F32, (side, side)), (F16, (side, side)), (F16, (side, side))],
        "attention": [(F16, (2, side, 64))] * 4,
        "scatter_add": [(F32, (8, 256)), (F32, (rows, 256)), (LABELS, (rows,))],
        "cumsum": [(F32, (rows // 2, 1300))] * 2,
        "transpose": [(F32, (2 * side, 2 * side))] * 2,
        "rotary": [(F32, (rows, 8, 64))] + [(F32, (rows, 32))] * 2,
    }


def serve(side: str) -> None:
    """Runs each workload that standard input names, and prints its times and its result's norm."""
    import torch

    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples/triton"))
    import kernels

    # Both sides run the first configuration, and neither tunes.
    del kernels.matmul_kernel.configs[1:]
    enter: Callable[[], AbstractContextManager[Any]] = nullcontext
    if side != "interpreter":
        import ptxstep

        def enter() -> AbstractContextManager[Any]:
            return ptxstep.cpu(check=side == "checked")

    for line in sys.stdin:
        name, described = json.loads(line)
        torch.manual_seed(0)
        arguments = [
            torch.randint(8, shape)
            if kind == LABELS
            else torch.randn(shape).to(getattr(torch, kind))
            for kind, shape in described
        ]
        with enter():
            wall, cpu = time.perf_counter(), time.process_time()
            getattr(kernels, name)(*arguments)
            times = [time.perf_counter() - wall, time.process_time() - cpu]
        print(json.dumps([*times, arguments[0].double().norm().item()]), flush=True)


class Side:
    def __init__(self, name: str, cache: Path) -> None:
        environment = {"TRITON_CACHE_DIR": str(cache), "OMP_NUM_THREADS": "1"}
        environment["TRITON_INTERPRET"] = "1" if name == "interpreter" else "0"
        self.process = subprocess.Popen(
            [sys.executable, __file__, "--serve", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )

    def run(self, name: str, arguments: Arguments) -> list[float]:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        print(json.dumps([name, arguments]), file=self.process.stdin, flush=True)
        answer: list[float] = json.loads(self.process.stdout.readline())
        return answer


def main() -> None:
    chosen = [word for word in sys.argv[1:] if word not in ("small", "large")]
    ratios = []
    print("kernel         interpreter  unchecked    checked    compile", end="")
    print("  speed-up: wall    CPU  checked")
    with tempfile.TemporaryDirectory() as cache:
        sides = [Side(name, Path(cache, name)) for name in ("interpreter", "unchecked", "checked")]
        for name, arguments in workloads(4 if "large" in sys.argv else 1).items():
            if chosen and name not in chosen:
                continue
            first, *turns = [
                [side.run(name, arguments) for side in sides] for _ in range(TURNS + 1)
            ]
            norms = [each[2] for each in first]
            assert max(norms) < 1.001 * min(norms), f"{name}: the results differ: {norms}"
            wall, cpu = ([min(turn[i][j] for turn in turns) for i in range(3)] for j in range(2))
            ratios.append((wall[0] / wall[1], cpu[0] / cpu[1], wall[0] / wall[2]))
            times = "".join(f"{1000 * each:8.1f} ms" for each in [*wall, first[1][0] - wall[1]])
            print(f"{name:15}{times}{'':8}" + "".join(f"{each:7.2f}x" for each in ratios[-1]))
        for side in sides:
            side.process.communicate()
    means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
    print(f"{'geometric mean':67}" + "".join(f"{each:7.2f}x" for each in means))


if __name__ == "__main__":
    if "--serve" in sys.argv:
        serve(sys.argv[-1])
    else:
        main()
