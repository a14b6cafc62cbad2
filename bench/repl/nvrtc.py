"""NVRTC, from the toolkit whose nvcc is on the PATH."""

import ctypes
import shutil
import sys
from pathlib import Path


class Nvrtc:
    def __init__(self) -> None:
        toolkit = Path(shutil.which("nvcc") or sys.exit("nvcc is not on the PATH")).resolve().parent.parent
        path = next(toolkit.glob("lib*/libnvrtc.so*"), None) or sys.exit(f"{toolkit} has no NVRTC")
        self.library = ctypes.CDLL(str(path))

    def call(self, function: str, *arguments: object) -> None:
        if status := self.library[function](*arguments):
            sys.exit(f"{function} failed with status {status}")

    def cubin(self, source: str, architecture: str) -> bytes:
        program, size = ctypes.c_void_p(), ctypes.c_size_t()
        self.call("nvrtcCreateProgram", ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
        self.call("nvrtcCompileProgram", program, 1, (ctypes.c_char_p * 1)(f"-arch={architecture}".encode()))
        self.call("nvrtcGetCUBINSize", program, ctypes.byref(size))
        code = ctypes.create_string_buffer(size.value)
        self.call("nvrtcGetCUBIN", program, code)
        self.call("nvrtcDestroyProgram", ctypes.byref(program))
        return code.raw
