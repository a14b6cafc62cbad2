"""Time the round from redefining a kernel at the prompt to its result, and watch memory over 2,000 such rounds.

The peer is NVRTC compiling the same kernel to a cubin. Neither side has a cache. KRN_DEVICE chooses the device.
Needs the CUDA toolkit. Run it from the project's root: python3 -m bench.repl.run
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from bench import measure
from bench.repl.nvrtc import Nvrtc
from bench.terminal import Repl

WARM_UPS, SAMPLES = 2, 21
EARLY_ROUND, LAST_ROUND = 200, 2000

SET_UP = "using CUDA; a = CuArray(fill(1f0, 1000)); b = CuArray(fill(2f0, 1000)); c = similar(a);"
KERNEL = (
    "function axpy!(c, a, b); i = (blockIdx().x - 1) * blockDim().x + threadIdx().x; "
    "i <= length(c) && (c[i] = a[i] + FACTOR * b[i]); return; end;"
)
LAUNCH = "@cuda threads=256 blocks=4 axpy!(c, a, b); Array(c)[end]"
CPP_KERNEL = """
extern "C" __global__ void axpy(float *c, const float *a, const float *b, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    c[i] = a[i] + FACTOR * b[i];
}
"""


def define(repl: Repl, factor: int) -> None:
    repl.enter(KERNEL.replace("FACTOR", f"{factor}f0"))


def launch(repl: Repl, factor: int) -> None:
    if (result := repl.enter(LAUNCH)) != f"{1 + 2 * factor}.0f0":
        sys.exit(f"the kernel with the factor {factor} gave {result!r}")


def compare_with_nvrtc(krn: Path, folder: str) -> None:
    gpu, nvrtc = measure.find_gpu(krn), Nvrtc()
    ours, peer = [], []
    with Repl(krn, measure.UNCACHED, folder) as repl:
        repl.enter(SET_UP)
        device = repl.enter("print(CUDA.name(device()))")
        for factor in range(3, 3 + WARM_UPS + SAMPLES):
            start = time.perf_counter()
            define(repl, factor)
            launch(repl, factor)
            middle = time.perf_counter()
            nvrtc.cubin(CPP_KERNEL.replace("FACTOR", f"{factor}.0f"), gpu.architecture if gpu else "sm_90")
            ours.append(middle - start)
            peer.append(time.perf_counter() - middle)
    print(device)
    target = 1 if gpu and gpu.name == device else None
    measure.print_table(
        [measure.Comparison("redefine, launch, read", ours[WARM_UPS:], "NVRTC to a cubin", peer[WARM_UPS:], target)]
    )


def watch_memory(krn: Path, folder: str, deadline: float) -> None:
    with Repl(krn, measure.UNCACHED, folder) as changing, Repl(krn, measure.UNCACHED, folder) as control:
        for repl in (changing, control):
            repl.enter(SET_UP)
        define(control, 3)
        for count in range(1, LAST_ROUND + 1):
            define(changing, count)
            launch(changing, count)
            launch(control, 3)
            if count == EARLY_ROUND:
                early = changing.resident_bytes(), control.resident_bytes()
            if count > EARLY_ROUND and time.monotonic() > deadline:
                print(f"Time ran out after {count} of {LAST_ROUND} rounds; --seconds allows more.")
                break
        late = changing.resident_bytes(), control.resident_bytes()
    rows = [("resident memory", f"after {EARLY_ROUND}", f"after {count}", "ratio", "growth for a round")]
    rows += [
        (job, f"{a / 1e6:.1f} MB", f"{b / 1e6:.1f} MB", f"{b / a:.2f}", f"{(b - a) / (count - EARLY_ROUND):.0f} bytes")
        for job, a, b in zip(("redefine and launch", "launch alone"), early, late, strict=True)
    ]
    measure.print_rows(rows)


def main() -> None:
    parser = measure.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=27, help="stop redefining after this long")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    os.environ.update(measure.UNCACHED)  # NVRTC runs in this process.
    with tempfile.TemporaryDirectory() as folder:
        compare_with_nvrtc(options.krn, folder)
        watch_memory(options.krn, folder, deadline)


if __name__ == "__main__":
    main()
