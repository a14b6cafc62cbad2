"""Time whole krn processes on examples/vadd.krn, with no cache, beside `nvcc -ptx` on the same kernel.

Needs nvcc but no GPU. Run it from the project's root: python3 -m bench.startup.run
"""

import os
import tempfile
import time
from pathlib import Path

from bench import measure

ROUNDS = 11


def time_process(command: list[str | Path]) -> float:
    with tempfile.TemporaryDirectory() as empty_cache:
        environment = {**os.environ, "KRN_CACHE_DIR": empty_cache}
        start = time.perf_counter()
        measure.run(command, environment)
        return time.perf_counter() - start


def main() -> None:
    krn = measure.parser(__doc__).parse_args().krn
    example = measure.ROOT / "examples/vadd.krn"
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "vadd.ptx")
        commands: list[list[str | Path]] = [
            ["nvcc", "-ptx", "-arch=sm_90", "-o", ptx, Path(__file__).with_name("vadd.cu")],
            [krn, "compile", "--arch=sm_90", "-o", ptx, example],
            [krn, "run", "--device=cpu", example],
        ]
        # The commands take turns, so that a busy moment hits all alike. The first round fills the file cache.
        rounds = [[time_process(command) for command in commands] for _ in range(ROUNDS + 1)][1:]
    nvcc, compile_only, run_on_cpu = zip(*rounds, strict=True)
    measure.print_table(
        [
            measure.Comparison("krn compile", compile_only, "nvcc -ptx", nvcc, 10),
            measure.Comparison("krn run --device=cpu", run_on_cpu, "nvcc -ptx", nvcc, 2),
        ]
    )


if __name__ == "__main__":
    main()
