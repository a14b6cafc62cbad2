#!/usr/bin/env python3
"""Run seeded random numeric programs through krn, and compare the results with Julia's or with krn's own host.

Kernels run on the device that KRN_DEVICE names.
"""

import argparse
import math
import os
import shlex
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from random_programs import INPUT_ROWS, source_file

SIDES = ["host", "jit", "device"]
ULPS_ALLOWED = 8
NAN_BITS = -1
# By the kind that a program prints: the spacing of the type at 1 and at 0.
FLOAT_SPACING = {32: (2.0**-10, 2.0**-24), 34: (2.0**-23, 2.0**-149), 38: (2.0**-52, 2.0**-1074)}


@dataclass
class Tally:
    identical: int = 0
    rounding: int = 0
    different: int = 0


def run(command: list[str], seeds: range, side: str) -> dict[int, str]:
    """The line that each program printed. One that printed nothing gets the process's complaint instead."""
    environment = {**os.environ, "KRN_JIT": "always"} if side == "jit" else None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "programs.jl")
        path.write_text(source_file(seeds, on_device=side == "device"), encoding="utf-8")
        result = subprocess.run([*command, path], capture_output=True, text=True, env=environment, check=False)
    lines = dict(line.split(" ", 1) for line in result.stdout.splitlines() if " " in line)
    complaint = f"no result (exit {result.returncode}): {result.stderr.strip()[:300]}"
    return {seed: lines.get(str(seed), complaint) for seed in seeds}


def parse(line: str) -> list[tuple[int, int]] | None:
    try:
        numbers = [int(word) for word in line.split()]
    except ValueError:
        return None
    return list(zip(numbers[::2], numbers[1::2], strict=False))


def within_rounding(got: tuple[int, int], expected: tuple[int, int]) -> bool:
    if got[0] != expected[0] or NAN_BITS in (got[1], expected[1]):
        return False
    x, y = struct.unpack("<2d", struct.pack("<2q", got[1], expected[1]))
    relative, absolute = FLOAT_SPACING[got[0]]
    return math.isclose(x, y, rel_tol=ULPS_ALLOWED * relative, abs_tol=ULPS_ALLOWED * absolute)


def difference(got_line: str, expected_line: str) -> str | None:
    """The first disagreement that rounding of a row's last result does not explain."""
    got, expected = parse(got_line), parse(expected_line)
    if got is None or expected is None or len(got) != len(expected):
        return f"{got_line[:400]}; expected {expected_line[:60]}"
    width = len(expected) // INPUT_ROWS
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        row, column = divmod(index, width)
        if ours != theirs and not (column == width - 1 and within_rounding(ours, theirs)):
            return f"row {row + 1}, result {column + 1}: (kind, bits) is {ours}, expected {theirs}"
    return None


def compare(side: str, got: dict[int, str], expected: dict[int, str], tally: Tally) -> None:
    for seed, line in got.items():
        if problem := difference(line, expected[seed]):
            tally.different += 1
            print(f"seed {seed} on {side}: {problem}", flush=True)
        elif line == expected[seed]:
            tally.identical += 1
        else:
            tally.rounding += 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--krn", default="build/bin/krn", help="the binary under test")
    parser.add_argument("--reference", help="the command that runs a file in Julia; without it, krn's host is used")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the first program; the others follow it")
    parser.add_argument("--count", type=int, default=100, help="how many programs to run")
    parser.add_argument("--batch", type=int, default=250, help="how many programs share one file")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES, help="jit is the host with KRN_JIT=always")
    parser.add_argument("--print", choices=["host", "device"], help="print the programs instead of running them")
    options = parser.parse_args()

    seeds = range(options.seed, options.seed + options.count)
    if options.print:
        print(source_file(seeds, on_device=options.print == "device"), end="")
        return 0

    reference = shlex.split(options.reference) if options.reference else [options.krn]
    tallies = {side: Tally() for side in options.sides if options.reference or side != "host"}
    for start in range(0, len(seeds), options.batch):
        batch = seeds[start : start + options.batch]
        expected = run(reference, batch, "host")
        for side, tally in tallies.items():
            compare(side, run([options.krn], batch, side), expected, tally)
    for side, tally in tallies.items():
        print(f"{side}: {tally.identical} identical, {tally.rounding} within rounding, {tally.different} different")
    return int(any(tally.different for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
