"""krn's REPL on a pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
import termios
from collections.abc import Mapping
from pathlib import Path
from typing import Self

PATIENCE_SECONDS = 20


class Repl:
    """Entering the `with` statement waits for the first prompt."""

    def __init__(self, krn: Path, environment: Mapping[str, str], folder: str) -> None:
        self.terminal, inner = os.openpty()
        termios.tcsetwinsize(inner, (24, 200))
        environment = {**environment, "TERM": "xterm", "NO_COLOR": "1", "KRN_HISTORY": f"{folder}/history"}
        self.process = subprocess.Popen([krn], stdin=inner, stdout=inner, stderr=inner, env=environment)
        os.close(inner)

    def __enter__(self) -> Self:
        self.read_until(rb"krn> ")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)

    def read_until(self, pattern: bytes) -> str:
        output = b""
        while not re.search(pattern, output, re.DOTALL):
            try:
                if not select.select([self.terminal], [], [], PATIENCE_SECONDS)[0]:
                    raise TimeoutError
                output += os.read(self.terminal, 65536)
            except OSError:
                self.process.kill()
                sys.exit(f"the REPL stopped after {output!r}")
        return output.decode()

    def enter(self, line: str) -> str:
        """Type one line, and return what is printed between it and the next prompt. An error ends the benchmark."""
        os.write(self.terminal, f"{line}\r".encode())
        output = self.read_until(rb"\n.*krn> ").partition("\n")[2].rpartition("krn> ")[0].strip()
        if "error:" in output:
            sys.exit(output)
        return output

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
