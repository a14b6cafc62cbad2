"""Fails if a diagnostic lacks a test or an entry in docs/diagnostics.md. Takes the root of the repository."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
declarations = (root / "compiler/basic/DiagnosticKinds.def").read_text(encoding="utf-8")
page = (root / "docs/diagnostics.md").read_text(encoding="utf-8").partition("\n## JSON")[0]

declared = set(re.findall(r'^KRN_DIAGNOSTIC\(\w+, "([^"]+)"', declarations, re.MULTILINE))
documented = set(re.findall(r"^\| `([a-z0-9-]+)`(?: \(warning\))? \|", page, re.MULTILINE))
tested = set()
for path in (root / "lang-tests").rglob("*"):
    if path.suffix in (".krn", ".test"):
        text = path.read_text(encoding="utf-8", errors="replace")
        tested.update(re.findall(r"^ *# [A-Z][A-Z0-9-]*:.*\[([a-z0-9-]+)\]", text, re.MULTILINE))

problems = [f"{name} has no test" for name in sorted(declared - tested)]
problems += [f"{name} has no entry in docs/diagnostics.md" for name in sorted(declared - documented)]
problems += [f"{name} is documented, but does not exist" for name in sorted(documented - declared)]
if problems:
    sys.exit("\n".join(problems))
