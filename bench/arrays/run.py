"""Time CuArray operations on 2^28 Float32s beside a device-to-device copy, CUB and PyTorch.

Needs a GPU, nvcc and PyTorch. Run it from the project's root: python3 -m bench.arrays.run
"""

import sys
import tempfile
from pathlib import Path

from bench import measure
from bench.measure import Comparison

HERE = Path(__file__).parent


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--side", type=int, default=2**14, help="the square root of the number of elements")
    options = parser.parse_args()
    side = str(options.side)

    krn = measure.figures([options.krn, "run", "--device=gpu", HERE / "arrays.krn", side])
    with tempfile.TemporaryDirectory() as folder:
        peers = Path(folder, "peers")
        measure.run(["nvcc", "-O3", "-std=c++17", "-arch=native", "-o", peers, HERE / "peers.cu"])
        cuda = measure.figures([peers, side])
    torch = measure.figures([sys.executable, HERE / "torch_peers.py", side])

    # A copy touches two arrays, so at its rate three arrays take half as long again.
    copy_of_three = [1.5 * seconds for seconds in cuda["copy"]]
    print(measure.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]).strip())
    print(f"{options.side**2} Float32s")
    print("Host code is compiled, as in a hot loop or @btime; the cold rows start it in the interpreter")
    measure.print_table(
        [
            Comparison("map!(+, c, a, b)", krn["map"], "copy, same bytes", copy_of_three, 0.95),
            Comparison("c .= 2 .* a .+ 1", krn["scale"], "copy", cuda["copy"], 0.95),
            Comparison("a .* b .+ sin.(a)", krn["fused"], "copy, same bytes", copy_of_three, 0.95),
            Comparison("a .* b .+ sin.(a)", krn["fused"], "PyTorch", torch["fused"], 2),
            Comparison("sum(a)", krn["sum_to_host"], "CUB, read back", cuda["sum_to_host"], 0.95),
            Comparison("sum(a; dims=1)", krn["sum"], "CUB", cuda["sum"], 0.95),
            Comparison("maximum(a)", krn["maximum_to_host"], "CUB, read back", cuda["maximum_to_host"], 0.95),
            Comparison("maximum(a; dims=1)", krn["maximum"], "CUB", cuda["maximum"], 0.95),
            Comparison("cumsum(a)", krn["cumsum"], "CUB", cuda["cumsum"], 0.85),
            Comparison("sort(a)", krn["sort"], "CUB", cuda["sort"], 0.5),
            Comparison("sum(square; dims=1)", krn["sum_columns"], "PyTorch", torch["sum_columns"], 0.9),
            Comparison("sum(square; dims=2)", krn["sum_rows"], "PyTorch", torch["sum_rows"], 0.9),
            Comparison("c .= 2 .* a .+ 1, cold", krn["scale_cold"], "copy", cuda["copy"], 0.95),
            Comparison("sum(a), cold", krn["sum_to_host_cold"], "CUB, read back", cuda["sum_to_host"], 0.95),
            Comparison("sum(a; dims=1), cold", krn["sum_cold"], "CUB", cuda["sum"], 0.95),
        ]
    )


if __name__ == "__main__":
    main()
