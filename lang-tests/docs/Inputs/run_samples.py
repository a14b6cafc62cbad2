"""Runs the code samples of README.md and docs/. Usage: run_samples.py KRN ROOT SCRATCH [CONTEXTS]

- A `julia` block is a whole program, which must succeed and not print `false`. If the folder CONTEXTS has a file named
  as the page, such as cuda.krn, that comes first.
- A comment after a `println` at the top level is the line that it prints. One after a call on a block's last line is
  the value of that call.
- If the paragraph after a block says "in `NAME.krn`", the program has that name, and the page's commands can use it.
- If the next block is `text`, it is all that the program prints, and the program fails if that holds an error.
- The `krn` lines of an `sh` block must succeed, as must a command in a table that names one of the page's programs.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

BLOCK = re.compile(r"^ *```(?P<language>[\w+-]*)\n(?P<body>.*?)^ *```\n", re.MULTILINE | re.DOTALL)
SHOWN_LINE = re.compile(r"^println\(.*\) +# (.*)", re.MULTILINE)
SHOWN_VALUE = re.compile(r"^(?!println\()([\w.!]+\(.*\))( +# .*\n)\Z", re.MULTILINE)

krn, root, scratch = (Path(argument).resolve() for argument in sys.argv[1:4])
contexts = Path(sys.argv[4]) if sys.argv[4:] else None
environment = os.environ | {"PATH": f"{scratch / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def run(command, folder):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def check_program(path, code, shown_output):
    """Gives what is wrong, if anything, and the output."""
    code = SHOWN_VALUE.sub(r"println(repr(\1))\2", code)
    path.write_text(code)
    result = run(f"krn {path.name}", path.parent)
    printed = iter(result.stdout.splitlines())
    if result.returncode != (1 if "error:" in (shown_output or "") else 0):
        return f"exit status {result.returncode}", result.stdout
    if shown_output not in (None, result.stdout):
        return "the page shows other output", result.stdout
    if "false" in result.stdout.splitlines() and "false" not in SHOWN_LINE.findall(code):
        return "it prints false", result.stdout
    missing = next((line for line in SHOWN_LINE.findall(code) if line not in printed), None)
    return missing and f"it does not print {missing}", result.stdout


def check_command(command, folder):
    result = run(command, folder)
    return result.returncode and f"exit status {result.returncode}", result.stdout


def check_page(page, folder):
    """Yields each sample's position in the page, its kind, what is wrong with it, and its output."""
    text = page.read_text()
    blocks = list(BLOCK.finditer(text))
    context = contexts and contexts / f"{page.stem}.krn"
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        body = dedent(block["body"])
        if block["language"] == "julia":
            name = re.search(r"\b[Ii]n\s`(\w+\.krn)`", text[block.end() :].lstrip().split("\n\n")[0])
            shown = following["body"] if following and following["language"] == "text" else None
            code = (context.read_text() if context and context.exists() else "") + body
            yield block.start(), "program", *check_program(folder / (name[1] if name else "sample.krn"), code, shown)
        elif block["language"] == "sh":
            for command in re.findall(r"^krn(?: (?:.*\\\n)*.*)?$", body, re.MULTILINE):
                yield block.start(), command, *check_command(command, folder)
    for row in re.finditer(r"^\| `(krn [^`]*?(\w+\.krn)[^`]*)`", text, re.MULTILINE):
        if (folder / row[2]).exists():
            yield row.start(), row[1], *check_command(row[1], folder)


shutil.rmtree(scratch, ignore_errors=True)
(scratch / "bin").mkdir(parents=True)
(scratch / "bin/krn").symlink_to(krn)
failed = False
for page in [root / "README.md", *sorted(root.glob("docs/**/*.md"))]:
    folder = scratch / page.relative_to(root)
    shutil.copytree(root / "examples", folder / "examples")
    for position, sample, problem, output in check_page(page, folder):
        line = page.read_text().count("\n", 0, position) + 1
        print(f"{page.relative_to(root)}:{line}: {sample}: " + (f"FAILED: {problem}\n{output}" if problem else "ok"))
        failed |= bool(problem)
sys.exit(failed)
