"""Launches a krn kernel on PyTorch's tensors through CuPy, with no copy. Needs `krn` on the PATH, and a GPU."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cupy
import numpy
import torch

SIGNATURE = "scale_columns!(CuDeviceMatrix{Float32}, CuDeviceMatrix{Float32}, CuDeviceVector{Float32}, Float32)"


def load_kernel() -> Any:
    source = Path(__file__).with_name("kernels.krn")
    major, minor = torch.cuda.get_device_capability()
    with tempfile.TemporaryDirectory() as folder:
        ptx = Path(folder, "kernels.ptx")
        command = ["krn", "compile", str(source), "--kernel", SIGNATURE, f"--arch=sm_{major}{minor}", "-o", str(ptx)]
        subprocess.run(command, check=True)
        return cupy.RawModule(path=str(ptx)).get_function("scale_columns_")


def struct_of(*words: int) -> Any:
    """A parameter made of 64-bit words, which CuPy passes by value."""
    return numpy.array([(words,)], dtype=[("words", numpy.uint64, (len(words),))])


def device_array(tensor: torch.Tensor) -> Any:
    """A `CuDeviceArray` is an address and then its sizes. Its first index changes fastest, and PyTorch's last."""
    if not (tensor.is_cuda and tensor.is_contiguous() and tensor.dtype == torch.float32):
        raise ValueError("the kernel takes contiguous float32 tensors on the GPU")
    return struct_of(tensor.data_ptr(), *reversed(tensor.shape))


def main() -> None:
    rows, columns = 300, 1000
    matrix, weights = torch.randn(rows, columns, device="cuda"), torch.rand(rows, device="cuda")
    out = torch.empty_like(matrix)
    kernel = load_kernel()
    # With a state of zeros, a fault in the kernel is a CUDA error.
    arguments = (device_array(out), device_array(matrix), device_array(weights), numpy.float32(2), struct_of(0, 0, 0))
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        kernel(((columns + 255) // 256, rows), (256,), arguments)
    torch.testing.assert_close(out, 2 * weights[:, None] * torch.tanh(matrix))
    print(f"scaled a {rows} x {columns} tensor: ok")


if __name__ == "__main__":
    main()
