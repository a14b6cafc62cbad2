"""Time what `@cuda` and `map!` cost the host, beside a bare cuLaunchKernel of the same vector addition's PTX from C.

Needs a GPU and nvcc. Run it from the project's root: python3 -m bench.launch.run
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench import measure

HERE = Path(__file__).parent
PROCESSES = 5
TURNS = 8
BATCHES = 10
LAUNCHES = 200  # In a batch: few enough that the driver's queue never fills.
WARM_UP_BATCHES = 100


class Job(NamedTuple):
    title: str
    operation: str
    elements: int
    target: float | None


SHORT_LOOP = Job("@cuda on 10^3, the first 1,000 launches", "@cuda", 10**3, None)
HOT_LOOPS = [
    Job("@cuda on 10^3", "@cuda", 10**3, 1 / 1.1),
    Job("@cuda on 10^6", "@cuda", 10**6, 1 / 1.1),
    Job("map! on 10^6", "map!", 10**6, 1 / 1.2),
]


class Timing(NamedTuple):
    """For one launch."""

    seconds: float
    allocations: float


class Side:
    """A process that reads requests of the form `OPERATION ELEMENTS BATCHES LAUNCHES`.

    It waits for the device before each batch, and times only the queueing of the launches. It checks the sums, and
    answers with a line: the seconds for a launch in each batch, and then the host allocations for a launch.
    """

    def __init__(self, command: Sequence[str | Path]) -> None:
        self.name = Path(command[0]).name
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def time(self, job: Job, batches: int, launches: int) -> Timing:
        assert self.process.stdin and self.process.stdout
        print(job.operation, job.elements, batches, launches, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            sys.exit(f"{self.name} ended with status {self.process.wait()}")
        *seconds, allocations = map(float, answer.split())
        return Timing(statistics.median(seconds), allocations)


def time_jobs(commands: Sequence[Sequence[str | Path]]) -> dict[Job, list[Timing]]:
    """Start each side afresh, and give each side's median for each job. The sides take turns."""
    sides = [Side(command) for command in commands]
    for side in sides:
        side.time(SHORT_LOOP, 1, 1)  # Compiles the kernel.
    result = {SHORT_LOOP: [side.time(SHORT_LOOP, 1, 1000) for side in sides]}
    for job in HOT_LOOPS:
        for side in sides:
            side.time(job, WARM_UP_BATCHES, LAUNCHES)
        turns = [[side.time(job, BATCHES, LAUNCHES) for side in sides] for _ in range(TURNS)]
        result[job] = [
            Timing(statistics.median(t.seconds for t in timings), statistics.mean(t.allocations for t in timings))
            for timings in zip(*turns, strict=True)
        ]
    for side in sides:
        side.process.communicate()
    return result


def main() -> None:
    krn = measure.parser(__doc__).parse_args().krn
    gpu = measure.find_gpu(krn) or sys.exit("this benchmark needs a GPU")
    ours: dict[Job, list[Timing]] = defaultdict(list)
    bare: dict[Job, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        script, ptx = HERE / "launch.krn", Path(folder, "vadd.ptx")
        kernel = f"vadd!({', '.join(['CuDeviceVector{Float32}'] * 3)})"
        measure.run([krn, "compile", f"--arch={gpu.architecture}", "--kernel", kernel, "-o", ptx, script])
        peer = measure.build_driver_program(HERE / "launch.c", folder)
        # A launch costs more from a core that is far from the GPU, so both sides get the same one.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        for _ in range(PROCESSES):
            for job, (first, second) in time_jobs([[krn, "run", "--device=gpu", script], [peer, ptx]]).items():
                ours[job].append(first)
                bare[job].append(second.seconds)

    jobs = [*HOT_LOOPS, SHORT_LOOP]
    print(f"{gpu.name}; host time for one launch, with the spread over {PROCESSES} pairs of processes")
    measure.print_table(
        [
            measure.Comparison(job.title, [t.seconds for t in ours[job]], "cuLaunchKernel", bare[job], job.target)
            for job in jobs
        ]
    )
    rows = [("job", "host allocations for a launch", "target")]
    for job in jobs:
        count = max(t.allocations for t in ours[job])
        rows.append((job.title, f"{count:g}", "" if job.target is None else f"0 {'MISSED' if count else 'met'}"))
    measure.print_rows(rows)


if __name__ == "__main__":
    main()
