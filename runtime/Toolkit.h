// Finding the parts of the CUDA toolkit.
#pragma once

#include <string>
#include <vector>

namespace krn {

/// The toolkits to search, in order: `CUDA_HOME`, `CUDA_PATH`, beside `nvcc`, a conda environment, the usual prefixes.
/// A set `CUDA_HOME` is the only one.
const std::vector<std::string> &toolkitRoots();

// Each gives a path, or an empty string.
std::string findLibdevice();
std::string findToolkitProgram(const std::string &name);
std::string findDeviceRuntime();
/// The same, but throws a `DeviceError` if it is missing.
std::string requireDeviceRuntime();
/// A shared library, such as `cublas`.
std::string findToolkitLibrary(const std::string &name);

} // namespace krn
