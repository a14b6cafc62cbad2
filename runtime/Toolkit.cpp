#include "runtime/Toolkit.h"

#include "runtime/Device.h"

#include <filesystem>
#include <sstream>

namespace krn {
namespace {

namespace fs = std::filesystem;

const std::vector<std::string> kLibraryFolders{"lib64", "lib", "targets/x86_64-linux/lib", "lib/x86_64-linux-gnu"};

/// The first file in one of the `folders` of a toolkit whose name is `name`, or with `versioned` starts with it.
std::string find(const std::vector<std::string> &folders, const std::string &name, bool versioned = false) {
  std::error_code ignored;
  for (const std::string &root : toolkitRoots())
    for (const std::string &folder : folders) {
      if (fs::path path = fs::path(root) / folder / name; fs::exists(path, ignored))
        return path;
      if (versioned)
        for (const fs::directory_entry &entry : fs::directory_iterator(fs::path(root) / folder, ignored))
          if (entry.path().filename().string().starts_with(name))
            return entry.path();
    }
  return "";
}

std::vector<std::string> searchRoots() {
  auto variable = [](const char *name) { return std::string(std::getenv(name) ? std::getenv(name) : ""); };
  if (std::string home = variable("CUDA_HOME"); !home.empty())
    return {home};
  std::vector<std::string> roots{variable("CUDA_PATH")};
  std::istringstream path(variable("PATH"));
  std::error_code ignored;
  for (std::string folder; std::getline(path, folder, ':');)
    if (fs::path nvcc = fs::path(folder) / "nvcc"; fs::exists(nvcc, ignored))
      roots.push_back(fs::canonical(nvcc, ignored).parent_path().parent_path());
  roots.insert(roots.end(), {variable("CONDA_PREFIX"), "/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr"});
  std::erase(roots, "");
  return roots;
}

} // namespace

const std::vector<std::string> &toolkitRoots() {
  static const std::vector<std::string> kRoots = searchRoots();
  return kRoots;
}

std::string findLibdevice() { return find({"nvvm/libdevice"}, "libdevice.10.bc"); }
std::string findToolkitProgram(const std::string &name) { return find({"bin"}, name); }
std::string findDeviceRuntime() { return find(kLibraryFolders, "libcudadevrt.a"); }
std::string requireDeviceRuntime() {
  if (std::string path = findDeviceRuntime(); !path.empty())
    return path;
  throw DeviceError("a kernel that launches kernels needs libcudadevrt.a; install the CUDA toolkit, or set CUDA_HOME");
}
std::string findToolkitLibrary(const std::string &name) { return find(kLibraryFolders, "lib" + name + ".so", true); }

} // namespace krn
