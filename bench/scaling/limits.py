"""Programs just past each limit of docs/diagnostics.md. Each yields its text in pieces."""

from collections.abc import Callable, Iterator
from typing import NamedTuple


class Excess(NamedTuple):
    limit: str
    program: Callable[[], Iterator[str]]
    refusal: str  # Words that the error must hold.
    command: str = "check"


def large_file() -> Iterator[str]:
    kibibyte = "x = 12345 + 678\n" * 64
    yield from (kibibyte for _ in range(16 * 1024))
    yield "\n"


def nested_expression() -> Iterator[str]:
    yield "x = 1\n" + "abs(" * 2001 + "x" + ")" * 2001


def nested_blocks() -> Iterator[str]:
    yield "x = 1\n" + "if x > 0\n" * 2001 + "end\n" * 2001


def self_inclusion() -> Iterator[str]:
    yield "include(@__FILE__)"


def endless_signature() -> Iterator[str]:
    yield "spin() = while true end\nf(x::spin()) = 1"


def nested_finally() -> Iterator[str]:
    yield "g() = error()\nfunction f()\n" + "try g() finally " * 40 + "end " * 41 + "\nf()"


def macro_chain() -> Iterator[str]:
    yield "macro level0() :(0) end\n"
    yield from (f"macro level{i + 1}() :(@level{i}) end\n" for i in range(201))
    yield "println(@level201)"


def macro_growth() -> Iterator[str]:
    yield "macro twice(x)\n    esc(:(($x, $x)))\nend\nf(x) = " + "@twice " * 17 + "x\nf(1)"


def in_kernel(definition: str, call: str) -> Iterator[str]:
    yield f"using CUDA\n{definition}\nkernel(a) = (a[1] = {call}; nothing)\n@cuda kernel(CUDA.ones(Int, 1))"


def specialization_chain() -> Iterator[str]:
    return in_kernel("down(::Val{N}, x) where {N} = N == 0 ? x : down(Val(N - 1), x + 1)", "down(Val(301), a[1])")


def type_growth() -> Iterator[str]:
    return in_kernel("nest(x, n) = n == 0 ? 0 : nest((x, x), n - 1)", "nest(1, a[1])")


def specialization_tree() -> Iterator[str]:
    definition = "fork(::Val{N}, x) where {N} = N > 50_001 ? x : fork(Val(2N), x) + fork(Val(2N + 1), x)"
    return in_kernel(definition, "fork(Val(1), a[1])")


def large_value() -> Iterator[str]:
    yield "double(x) = (x, x)\nhuge = " + "double(" * 22 + "length(ARGS)" + ")" * 22


def kernel_recursion() -> Iterator[str]:
    return in_kernel("depth(n) = n == 0 ? 0 : xor(depth(n - 1), n)", "depth(256 + a[1])")


EXCESSES = [
    Excess("file size", large_file, "is larger than"),
    Excess("nesting of expressions", nested_expression, "nested more than"),
    Excess("nesting of blocks", nested_blocks, "nested more than"),
    Excess("include depth", self_inclusion, "`include` is nested"),
    Excess("calls at compile time", endless_signature, "has not ended"),
    Excess("nested `finally`", nested_finally, "nested too deeply"),
    Excess("macro depth", macro_chain, "macro expansion"),
    Excess("macro output", macro_growth, "macro expansion"),
    Excess("specialisation depth", specialization_chain, "[limit-exceeded]"),
    Excess("type growth", type_growth, "[limit-exceeded]"),
    Excess("specialisation count", specialization_tree, "[limit-exceeded]"),
    Excess("value size", large_value, "[limit-exceeded]"),
    Excess("recursion in a kernel", kernel_recursion, "StackOverflowError", command="run"),
]
