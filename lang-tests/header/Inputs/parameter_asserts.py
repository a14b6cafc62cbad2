"""Prints C++ that asserts the size and alignment that PTX gives each parameter of a header's launch functions.

Usage: parameter_asserts.py HEADER PTX
"""

import re
import sys
from pathlib import Path

PARAMETER = re.compile(r"\.param (?:\.align (?P<alignment>\d+) \.b8 \S+\[(?P<size>\d+)\]|\.[a-z](?P<bits>\d+))")

header, ptx = (Path(argument).read_text() for argument in sys.argv[1:])
entries = re.findall(r'"(\w+)"', re.search(r"names\[\] = \{(.*)\}", header)[1])
launches = re.findall(r"CUstream krn_stream(.*?)\) \{", header, re.DOTALL)
print(f'#include "{sys.argv[1]}"')
for entry, launch in zip(entries, launches, strict=True):
    types = [re.sub(r"\w+$", "", declaration.strip()) for declaration in launch.split(",")[1:]]
    parameters = PARAMETER.finditer(re.search(rf"\.entry {entry}\((.*?)\)", ptx, re.DOTALL)[1])
    for spelling, parameter in zip([*types, "uint64_t[3]"], parameters, strict=True):
        size = parameter["size"] or int(parameter["bits"]) // 8
        alignment = parameter["alignment"] or size
        print(f'static_assert(sizeof({spelling}) == {size} && alignof({spelling}) == {alignment}, "{entry}");')
