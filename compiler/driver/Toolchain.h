// The programs and libraries around krn.
#pragma once

#include "runtime/Device.h"

namespace krn {

/// The text of `krn versioninfo`.
std::string versionReport();

// These throw a `DeviceError` if a tool is missing or fails.

/// Machine code for a chip, from `ptxas`. That of a kernel that launches kernels is linked with the device runtime.
std::string assemble(const KernelImage &image, int capability);
/// The same as text.
std::string disassemble(const KernelImage &image, int capability);

} // namespace krn
