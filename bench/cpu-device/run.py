"""Time kernels on the CPU device beside the same loops in C++, built with -O3 -march=native and OpenMP.

Needs g++. Run it from the project's root: python3 -m bench.cpu-device.run
"""

import math
import os
import statistics
import sys
import tempfile
from pathlib import Path

from bench import measure

HERE = Path(__file__).parent


def compare(job: str, ours: list[float], peer: list[float], target: float | None = None) -> measure.Comparison:
    """Each list holds the sum of the result, then the samples."""
    if not math.isclose(ours[0], peer[0], rel_tol=1e-3):
        sys.exit(f"{job}: krn's result sums to {ours[0]}, and that of C++ to {peer[0]}")
    return measure.Comparison(job, ours[1:], "C++", peer[1:], target)


def main() -> None:
    options = measure.parser(__doc__).parse_args()
    krn = measure.figures([options.krn, "run", "--device=cpu", HERE / "kernels.krn"])
    with tempfile.TemporaryDirectory() as folder:
        loops = Path(folder, "loops")
        measure.run(["g++", "-O3", "-march=native", "-fopenmp", "-o", loops, HERE / "loops.cc"])
        cpp = measure.figures([loops])

    barrier_free = [compare(job, krn[job], peer) for job, peer in cpp.items()]
    print(f"{len(os.sched_getaffinity(0))} cores")
    measure.print_table([*barrier_free, compare("tiled_product", krn["tiled_product"], cpp["product"], 1 / 20)])
    mean = statistics.geometric_mean(comparison.speed for comparison in barrier_free)
    print(f"geometric mean of the barrier-free kernels: {mean:.2f}, target {measure.verdict(mean, 0.7)}")


if __name__ == "__main__":
    main()
