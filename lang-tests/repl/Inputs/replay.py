"""Replays the REPL transcripts of a Markdown page as one session. Usage: replay.py KRN PAGE

In a transcript, a line that holds only `...` stands for any lines, and the figures of a profile may differ.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

PROMPT, CONTINUATION = "krn> ", "     "
krn, page = sys.argv[1:]

inputs, expected = [], []
for block in re.findall(r"^```julia-repl\n(.*?)^```", Path(page).read_text(), re.MULTILINE | re.DOTALL):
    for exchange in block.split(PROMPT)[1:]:
        lines = exchange.splitlines()
        # An input of several lines is a block, whose `end` is indented as far as the prompt.
        last = next((i for i, line in enumerate(lines) if line.startswith(CONTINUATION + "end")), 0)
        inputs += [line.removeprefix(CONTINUATION) for line in lines[: last + 1]]
        expected += [line for line in lines[last + 1 :] if line.strip()]
assert inputs, "the page has no transcript"


def comparable(line):
    if line.startswith("Device time:"):
        return "Device time:"
    if row := re.match(r" *[\d.]+% +[\d.]+ [um]?s +(\d+) .*  (.+)", line):
        return f"{row[1]} calls of {row[2]}"
    return line.rstrip()


session = subprocess.run(
    [krn],
    input="\n".join(inputs) + "\n",
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    encoding="utf-8",
    env=os.environ | {"LINES": "18", "COLUMNS": "80"},
)
print(session.stdout)
assert session.returncode in (0, 1), f"exit status {session.returncode}"
actual = (comparable(line) for line in session.stdout.splitlines() if line.strip())
skipping = False
for line in map(comparable, expected):
    if line == "...":
        skipping = True
        continue
    assert line in actual if skipping else line == next(actual, None), f"the session does not print {line!r}"
    skipping = False
assert skipping or next(actual, None) is None, "the session prints more than the page shows"
