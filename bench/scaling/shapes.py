"""Programs without errors, in several shapes. Each shape yields a program's text in pieces, given their number."""

from collections.abc import Callable, Iterator

Shape = Callable[[int], Iterator[str]]


def kernels_and_launches(count: int) -> Iterator[str]:
    yield "using CUDA\na, b = CUDA.rand(1000), CUDA.rand(1000)\n"
    for i in range(count):
        yield f"""
weight{i}(x, y) = x < y ? sqrt(y - x) * {i}f0 : x + y
function step{i}!(c, a, b, scale)
    i = (blockIdx().x - 1) * blockDim().x + threadIdx().x
    if i <= length(c)
        c[i] = scale * weight{i}(a[i], b[i])
    end
    return
end
function run{i}(a, b)
    c = similar(a)
    @cuda threads=256 blocks=cld(length(c), 256) step{i}!(c, a, b, 0.5f0)
    return Array(c)
end
println("step {i}: ", sum(run{i}(a, b)))
"""


def long_function(count: int) -> Iterator[str]:
    yield "function simulate(v)\n    total = 0.0\n"
    for i in range(count):
        yield f"""
    x{i} = v[{i % 10 + 1}] * total + {i}
    if x{i} > 1
        total += sqrt(x{i})
    end
    for k in eachindex(v)
        v[k] += x{i} / k
    end
"""
    yield "    return total\nend\nprintln(simulate(rand(10)))\n"


def long_kernel(count: int) -> Iterator[str]:
    yield "using CUDA\nfunction stages!(a)\n    i = threadIdx().x\n    x0 = a[i]\n"
    for i in range(count):
        yield f"""
    x{i + 1} = x{i} * 0.5f0 + a[i]
    if x{i + 1} > {i}f0
        a[i] = x{i + 1}
    end
"""
    yield "    return\nend\n@cuda threads=32 stages!(CUDA.rand(32))\n"


def long_top_level(count: int) -> Iterator[str]:
    yield "using CUDA\ntotal = 0.0\n"
    for i in range(count):
        yield f"""
const N{i} = {i + 10}
host{i} = rand(Float32, N{i})
device{i} = CuArray(host{i}) .* 2f0
total += sum(device{i})
if total > {i}
    println("part {i}: $total of $(length(host{i}))")
end
"""


def many_methods(count: int) -> Iterator[str]:
    yield "abstract type Model end\nrate(::Model, x) = zero(x)\nadvance(model, x) = x + 0.1 * rate(model, x)\n"
    for i in range(count):
        yield f"""
struct Model{i} <: Model end
rate(::Model{i}, x::Integer) = {i}x
function rate(::Model{i}, x::AbstractFloat)
    return x * (1 - x / {i + 1})
end
println(advance(Model{i}(), 0.5) + advance(Model{i}(), 2))
"""


def many_structs(count: int) -> Iterator[str]:
    yield "abstract type Body end\n"
    for i in range(count):
        yield f"""
struct Body{i}{{T<:Real}} <: Body
    position::NTuple{{3,T}}
    mass::T
end
mutable struct System{i}
    bodies::Vector{{Body{i}{{Float32}}}}
    steps::Int
end
Base.:+(p::Body{i}, q::Body{i}) = Body{i}(p.position .+ q.position, p.mass + q.mass)
system{i} = System{i}([Body{i}((0f0, 1f0, 2f0), 1f0)], 0)
system{i}.steps += 1
println((system{i}.bodies[1] + system{i}.bodies[end]).mass)
"""


def call_tree(count: int) -> Iterator[str]:
    """One statement reaches every function."""
    for i in range(count):
        callees = "".join(f" + part{child}(v, total)" for child in range(4 * i + 1, min(4 * i + 5, count)))
        yield f"""
function part{i}(v, start)
    total = start
    for x in v
        total += abs(x - {i})
    end
    return total{callees}
end
"""
    yield "println(part0(rand(10), 0.0))\n"


SHAPES: list[Shape] = [
    kernels_and_launches,
    long_function,
    long_kernel,
    long_top_level,
    many_methods,
    many_structs,
    call_tree,
]


def with_lines(shape: Shape, lines: int) -> Iterator[str]:
    """The program of that shape with about that many lines, not counting blank ones."""

    def length(count: int) -> int:
        return sum(bool(line) for piece in shape(count) for line in piece.splitlines())

    return shape(round(lines / (length(2) - length(1))))
