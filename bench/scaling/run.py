"""Measure how `krn check` grows from 2,000 to 20,000 lines, and what the refusal just past each limit costs.

Needs no GPU or toolkit. Run it from the project's root: python3 -m bench.scaling.run
"""

import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench import measure
from bench.scaling.limits import EXCESSES
from bench.scaling.shapes import SHAPES, Shape, with_lines

TINY, SMALL, LARGE = 20, 2_000, 20_000
LINEAR = 1.5 * LARGE / SMALL  # The most growth that counts as linear, with room for the processor's caches.
ROUNDS = 3
SECONDS_FOR_A_SHAPE = 2  # After which no further round starts.
GIVE_UP_SECONDS = 6
REFUSAL_SECONDS, REFUSAL_BYTES = 2, 10**9


class Cost(NamedTuple):
    seconds: float  # Of processor time.
    peak_bytes: int
    status: int
    messages: str

    @property
    def gave_up(self) -> bool:
        return self.status == -signal.SIGKILL and self.seconds > GIVE_UP_SECONDS - 1


def write(path: Path, pieces: Iterable[str]) -> Path:
    # A child's peak memory starts from that of this process, so no large text is ever held whole.
    with path.open("w") as file:
        file.writelines(pieces)
    return path


def cost(command: Sequence[str | Path]) -> Cost:
    environment = {**measure.UNCACHED, "KRN_DEVICE": "cpu"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (GIVE_UP_SECONDS, GIVE_UP_SECONDS))
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, os.waitstatus_to_exitcode(status), messages)


def growth(tiny: Sequence[float], small: Sequence[float], large: Sequence[float]) -> float:
    """The tiny program pays for start-up and for the library code that the shape uses, so it is taken off both."""
    fixed = statistics.median(tiny)
    return (statistics.median(large) - fixed) / max(statistics.median(small) - fixed, 0.02 * fixed)


def shape_row(krn: Path, shape: Shape, folder: str) -> list[str]:
    files = [
        write(Path(folder, f"{shape.__name__}{lines}.krn"), with_lines(shape, lines)) for lines in (TINY, SMALL, LARGE)
    ]
    rounds: list[list[Cost]] = []
    while len(rounds) < ROUNDS and sum(c.seconds for costs in rounds for c in costs) < SECONDS_FOR_A_SHAPE:
        rounds.append([cost([krn, "check", file]) for file in files])
    sizes = list(zip(*rounds, strict=True))
    if failed := next((c for costs in sizes for c in costs if c.status and not c.gave_up), None):
        sys.exit(f"{failed.messages[:2000]}\nchecking {shape.__name__} ended with status {failed.status}")
    seconds = [[c.seconds for c in costs] for costs in sizes]
    peaks = [[c.peak_bytes for c in costs] for costs in sizes]
    gave_up = any(c.gave_up for c in sizes[-1])
    over = "over " if gave_up else ""
    return [
        shape.__name__,
        measure.duration(seconds[1]),
        over + measure.duration(seconds[2]),
        f"{over}{growth(*seconds):.1f}",
        *(f"{max(peak) / 1e6:.0f} MB" for peak in peaks[1:]),
        f"{over}{growth(*peaks):.1f}",
        "MISSED" if gave_up or max(growth(*seconds), growth(*peaks)) > LINEAR else "met",
    ]


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--print", choices=[s.__name__ for s in SHAPES], help="only write that shape's large program")
    options = parser.parse_args()
    if options.print:
        sys.stdout.writelines(with_lines(next(s for s in SHAPES if s.__name__ == options.print), LARGE))
        return

    with tempfile.TemporaryDirectory() as folder:
        print(f"Processor time and peak memory. Growth leaves out the cost of {TINY} lines; linear growth is 10.")
        small, large = f"{SMALL:,} lines", f"{LARGE:,} lines"
        heading = ["shape", small, large, "growth", small, large, "growth", f"at most {LINEAR:g}"]
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 4)) as pool:
            measure.print_rows([heading, *pool.map(lambda shape: shape_row(options.krn, shape, folder), SHAPES)])

        rows = [("just past the limit on", "time", "memory", f"{REFUSAL_SECONDS} s and {REFUSAL_BYTES / 1e9:g} GB")]
        for excess in EXCESSES:
            spent = cost([options.krn, excess.command, write(Path(folder, "excess.krn"), excess.program())])
            refused = spent.status == 1 and excess.refusal in spent.messages
            within = spent.seconds <= REFUSAL_SECONDS and spent.peak_bytes <= REFUSAL_BYTES
            verdict = "MISSED: no such refusal" if not refused else "met" if within else "MISSED"
            rows.append((excess.limit, f"{spent.seconds:.2f} s", f"{spent.peak_bytes / 1e6:.0f} MB", verdict))
        print()
        measure.print_rows(rows)


if __name__ == "__main__":
    main()
