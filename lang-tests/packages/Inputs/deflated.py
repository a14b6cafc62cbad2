"""Writes .npz files as numpy.savez_compressed does, with each kind of DEFLATE block, to the folder given."""

import struct
import sys
import zipfile
from pathlib import Path


def npy(values):
    header = f"{{'descr': '<i4', 'fortran_order': False, 'shape': ({len(values)},), }}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + struct.pack(f"<{len(values)}i", *values)


folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
for level in (0, 9):
    with zipfile.ZipFile(folder / f"level{level}.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
        archive.writestr("long.npy", npy([i * i % 7919 for i in range(30000)]))
        archive.writestr("short.npy", npy([1, 2, 3]))
        archive.writestr("zeros.npy", npy([0] * 5000))
