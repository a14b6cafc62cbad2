"""Time eager PyTorch, in the manner and the format of arrays.krn."""

import sys
from collections.abc import Callable

import torch

SAMPLES = 7
CALLS_PER_SAMPLE = 5


def sample(job: Callable[[], object]) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    for _ in range(CALLS_PER_SAMPLE):
        job()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / 1e3 / CALLS_PER_SAMPLE


def report(name: str, job: Callable[[], object]) -> None:
    job()
    print(name, *(sample(job) for _ in range(SAMPLES)))


def main() -> None:
    side = int(sys.argv[1])
    a, b = torch.rand(side * side, device="cuda"), torch.rand(side * side, device="cuda")
    square = a.view(side, side)
    report("fused", lambda: a * b + torch.sin(a))
    # PyTorch stores rows where krn stores columns; each pair reads memory in the same pattern.
    report("sum_columns", lambda: square.sum(dim=1))
    report("sum_rows", lambda: square.sum(dim=0))


if __name__ == "__main__":
    main()
