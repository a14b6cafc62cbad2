"""Runs a command with a terminal for its standard error, and prints what that received, escapes spelt out."""

import os
import pty
import subprocess
import sys

reader, terminal = pty.openpty()
subprocess.run(sys.argv[1:], stderr=terminal, check=False)
print(os.read(reader, 4096).decode().replace("\x1b", "<ESC>"))
