"""Drives the REPL through a pseudo-terminal. Usage: terminal.py KRN SCRATCH-FILE SCENARIO"""

import os
import pty
import select
import signal
import sys
import termios
import time
from pathlib import Path

KRN, HISTORY, SCENARIO = sys.argv[1:]
PATIENCE_SECONDS = 120  # Only a failing test waits this long.
PROMPT = "krn> "
LOCAL_MODES = 3  # In the list that tcgetattr gives.
UP, LEFT, DELETE, BACKSPACE = "\x1b[A", "\x1b[D", "\x1b[3~", "\x7f"
WORD_LEFT = "\x1b[1;5D"


def control(letter):
    return chr(ord(letter) - ord("A") + 1)


class Repl:
    def __enter__(self):
        self.unread = b""
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            termios.tcsetwinsize(0, (24, 100))
            os.execve(KRN, [KRN], os.environ | {"TERM": "xterm", "KRN_HISTORY": HISTORY})
        self.prompt()
        return self

    def __exit__(self, failure, *_):
        if failure:
            os.kill(self.pid, signal.SIGKILL)
            return
        self.type(control("D"))
        while self.read():
            pass
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        assert status == 0, f"exit status {status}"

    def read(self):
        """Waits for more output. Gives False once the REPL has ended."""
        if not select.select([self.terminal], [], [], PATIENCE_SECONDS)[0]:
            os.kill(self.pid, signal.SIGKILL)
            raise TimeoutError(f"nothing follows {self.unread!r}")
        try:
            self.unread += os.read(self.terminal, 65536)
        except OSError:
            return False
        return True

    def expect(self, text):
        """Waits for `text`, and gives what came before it."""
        while text.encode() not in self.unread:
            assert self.read(), f"the REPL ended before {text!r}, after {self.unread!r}"
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode(errors="replace")

    def prompt(self):
        """Waits for the prompt, and gives what came before it."""
        before = self.expect(PROMPT)
        self.settle()
        return before

    def settle(self):
        """Waits until the editor sleeps for a key. Before that, the terminal itself would act on control keys."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        stat = Path(f"/proc/{self.pid}/stat")
        while termios.tcgetattr(self.terminal)[LOCAL_MODES] & termios.ICANON or ") S " not in stat.read_text():
            assert time.monotonic() < deadline, "the REPL does not wait for a key"
            time.sleep(0.002)

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def enter(self, keys, result=None):
        """Types an input and waits for the next prompt, checking the last line before it."""
        self.type(keys + "\r")
        output = self.expect("\n") + "\n" + self.prompt()
        assert result is None or output.endswith(f"\n{result}\r\n"), f"{keys!r} gave {output!r}, not {result!r}"
        return output

    def interrupt(self, code):
        """Runs code that prints `started` and never ends, and presses Ctrl-C."""
        self.type(code + "\r")
        self.expect("\nstarted")
        self.type(control("C"))
        output = self.prompt()
        assert "Interrupt" in output, output


def editing():
    with Repl() as repl:
        repl.enter(f"13{LEFT}2", "123")
        repl.enter(f"459{BACKSPACE}6", "456")
        repl.enter(f"x2{control('A')}{DELETE}1{control('E')}3", "123")
        repl.enter(f"1 + junk{control('W')}2", "3")
        repl.enter(f"10 + 5{WORD_LEFT}2", "35")
        repl.enter(f'length("αβγ{BACKSPACE}")', "2")
        repl.enter("begin\r40 + 2\rend", "42")
        assert "error" in repl.enter("nowhere")


def history():
    with Repl() as repl:
        repl.enter("111 * 2", "222")
        repl.enter("begin\r40 + 2\rend", "42")
        repl.enter("5 + 5", "10")
        repl.enter(f"{UP}0", "55")
    with Repl() as repl:
        repl.enter(UP, "55")
        repl.enter(UP * 3, "42")
    assert len(Path(HISTORY).read_text().splitlines()) == 6, "a heading, and each input that is not a repeat"


def search():
    with Repl() as repl:
        repl.enter("111 * 2", "222")
        repl.enter("5 + 5", "10")
        repl.type(f"{control('R')}11 \r")
        repl.expect("\n222\r\n")
        repl.prompt()


def completion():
    with Repl() as repl:
        repl.enter("struct Particle; velocity; volume; end; particle_one = Particle(7, 8);")
        repl.enter("particle_o\t.ve\t", "7")
        repl.enter("1 + trailing_z\t(8)", "4")
        repl.enter("\\alpha\t\\_1\t = 3;")
        repl.enter("2α₁", "6")
        repl.enter("using CUDA")
        repl.enter("length(CUDA.zer\t(5))", "5")
        repl.type("particle_one.v\t")
        repl.expect("particle_one.velocity  particle_one.volume")
        repl.prompt()
        repl.enter("o\t", "8")


def paste():
    with Repl() as repl:
        repl.type("function total(n)\r\ts = 0\r\r\tfor i in 1:n\r\t\ts += i\r\tend\r\treturn s\rend\rtotal(100)\r")
        repl.expect("5050\r\n")
        repl.prompt()


def color():
    with Repl() as repl:
        repl.enter("using CUDA, Plots; pick(x) = x > 0 ? 1 : 2.5f0; choose!(a) = (a[1] = pick(a[1]); nothing);")
        for code in ("@code_warntype pick(1)", "@device_code_warntype @cuda choose!(CUDA.ones(1))"):
            highlighted = [line for line in repl.enter(code).splitlines()[1:] if "\x1b[" in line]
            assert highlighted and all("Union" in line for line in highlighted), highlighted
        assert "\x1b[38;2;" in repl.enter("heatmap([1 2; 3 4])")


def interrupt_host():
    with Repl() as repl:
        repl.enter("kept = [1, 2, 3]; spin(n) = (while n != 0; n = n % 7 + 1; end; n);")
        repl.interrupt('println("started"); while true end')
        repl.interrupt('println("started"); spin(1)')
        repl.interrupt('println("started"); sleep(1000)')
        repl.type('while true; try; println("started"); sleep(1000); catch; end; end\r')
        for _ in range(3):
            repl.expect("started\r")
            repl.type(control("C"))
        assert "Interrupt" in repl.prompt()
        repl.type("begin\rabandoned")
        repl.expect("abandoned")
        repl.settle()
        repl.type(control("C"))
        repl.prompt()
        repl.enter("sum(kept)", "6")


def interrupt_kernel():
    with Repl() as repl:
        repl.enter("using CUDA; a = CuArray([1, 2, 3]);")
        repl.enter('spin(a) = (@cuprintln("started"); while a[1] > 0; end; nothing);')
        repl.interrupt("@cuda spin(a)")
        repl.enter("fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2);")
        repl.enter('recur(a) = (@cuprintln("started"); a[1] = fib(90); nothing);')
        repl.interrupt("@cuda recur(CuArray([0]))")
        # At the prompt, it must not stop the next kernel.
        repl.type(control("C"))
        repl.prompt()
        repl.enter("sum(a .+ 1)", "9")


Path(HISTORY).unlink(missing_ok=True)
globals()[SCENARIO]()
