"""Run lang-tests/ in both host modes with the `lit` on the PATH, and print the totals. Arguments go to lit."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "lang-tests"
PASSED = {"PASS", "XFAIL"}
NOT_RUN = {"UNSUPPORTED", "EXCLUDED", "SKIPPED"}


def run_lit(options: list[str]) -> tuple[int, Counter[str]]:
    """Return lit's exit status and the number of tests with each result."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = ["lit", "--succinct", "--verbose", "--no-progress-bar", "-o", str(report), *options, str(TESTS)]
        status = subprocess.run(command, check=False).returncode
        tests = json.loads(report.read_text())["tests"] if report.exists() else []
    return status, Counter(test["code"] for test in tests)


def main() -> int:
    statuses = []
    results: Counter[str] = Counter()
    for title, options in (("Tests", []), ("Tests with all host code compiled", ["-D", "jit=always"])):
        print(f"== {title}", flush=True)
        status, counts = run_lit([*options, *sys.argv[1:]])
        statuses.append(status)
        results += counts
    passed = sum(count for code, count in results.items() if code in PASSED)
    failed = sum(count for code, count in results.items() if code not in PASSED | NOT_RUN)
    print(f"{passed} passed, {failed} failed")
    return 1 if any(statuses) else 0


if __name__ == "__main__":
    sys.exit(main())
