// Launching a kernel.
#include "driver/Launcher.h"

#include <llvm/Support/SaveAndRestore.h>

namespace krn {

static std::string shapeText(const std::array<int64_t, 3> &extent) {
  std::string text = std::to_string(extent[0]);
  if (extent[1] != 1 || extent[2] != 1)
    text =
        "(" + text + ", " + std::to_string(extent[1]) + (extent[2] == 1 ? "" : ", " + std::to_string(extent[2])) + ")";
  return text;
}

std::string Launcher::shapeProblem(const Kernel &kernel, const LaunchShape &shape) {
  for (size_t axis = 0; axis < 3; ++axis) {
    if (shape.grid[axis] < 1 || shape.block[axis] < 1)
      return (shape.grid[axis] < 1 ? "blocks=" + shapeText(shape.grid) : "threads=" + shapeText(shape.block)) +
             " is empty, and a launch needs at least 1";
    if (shape.grid[axis] > maxGrid[axis])
      return "blocks=" + shapeText(shape.grid) + " exceeds the limit of " + std::to_string(maxGrid[axis]) + " along " +
             "xyz"[axis];
    if (shape.block[axis] > maxBlock[axis])
      return "threads=" + shapeText(shape.block) + " exceeds the limit of " + std::to_string(maxBlock[axis]) +
             " threads in a block along " + "xyz"[axis];
  }
  if (shape.threads() > kernel.maxThreads) {
    bool bounded = !kernel.options.maxThreads.empty() || !kernel.options.exactThreads.empty();
    return "threads=" + shapeText(shape.block) + " makes " + std::to_string(shape.threads()) +
           " threads in a block, which exceeds the limit of " +
           std::to_string(std::min(maxThreads, kernel.maxThreads)) +
           (kernel.maxThreads == maxThreads ? ""
            : bounded
                ? " that the kernel was compiled for"
                : " for a kernel with " +
                      std::to_string(device().kernelAttribute(kernel.general.handle, attribute::kKernelRegisters)) +
                      " registers a thread; use fewer, or `maxregs=`");
  }
  if (const std::vector<int64_t> &exact = kernel.options.exactThreads;
      !exact.empty() &&
      (!std::equal(exact.begin(), exact.end(), shape.block.begin()) ||
       llvm::any_of(llvm::drop_begin(shape.block, exact.size()), [](int64_t size) { return size != 1; })))
    return "threads=" + shapeText(shape.block) + " is not the block that `minthreads` requires";
  if (shape.sharedBytes < 0 || shape.sharedBytes > maxShared - kernel.staticShared)
    return "shmem=" + std::to_string(shape.sharedBytes) + " is outside the limit of " +
           std::to_string(maxShared - kernel.staticShared) + " bytes of shared memory";
  return "";
}

/// May change `shape` to the one that the code wants.
LoadedKernel &Launcher::codeFor(Kernel &kernel, LaunchShape &shape, std::span<void *const> parameters) {
  // A kernel object may outlive the methods that it was compiled from, and then keeps to the code that it has.
  Variants::Variant *variant =
      kernel.variants && kernel.root->isValid() ? kernel.variants->choose(shape, parameters) : nullptr;
  if (!variant)
    return kernel.general;
  if (!variant->code.handle) {
    llvm::SaveAndRestore hostCount(hostAllocations());
    CompiledKernels compiled = compile({kernel.root.get(), kernel.options, &variant->facts});
    load(compiled, variant->code);
  }
  shape.grid[0] = llvm::divideCeilSigned(shape.grid[0], variant->facts.mergedBlocks);
  return variant->code;
}

Value Launcher::launch(Values arguments) {
  Kernel &kernel = kernelOf(arguments[0]);
  const Value &function = arguments[2], &values = arguments[3];
  if (function.type() != kernel.function || values.type() != kernel.arguments)
    throw DeviceError("this kernel was compiled for other types");
  LaunchShape shape{arguments[4].as<std::array<int64_t, 3>>(), arguments[5].as<std::array<int64_t, 3>>(),
                    arguments[6].asInt()};
  if (shape != kernel.lastShape) {
    if (std::string problem = shapeProblem(kernel, shape); !problem.empty())
      return raise(DiagnosticKind::ImpossibleLaunch, "cannot launch " + ticked(kernel.root->name()) + ": " + problem);
    kernel.lastShape = shape;
  }
  llvm::SmallVector<void *, 16> parameters;
  if (function.type()->layout().size > 0)
    parameters.push_back(function.data());
  for (const Layout::Field &field : values.type()->layout().fields)
    if (field.stored->layout().size > 0)
      parameters.push_back(values.data() + field.offset);
  LoadedKernel &code = codeFor(kernel, shape, parameters);
  uint64_t site = arguments[1].bits() ? arguments[1].bits() : Interpreter::userCall;
  auto [known, added] = code.launches.try_emplace(site, launches.size());
  if (added)
    launches.push_back({&code.sites, Location::unpack(site)});
  randomKey += 0x9E3779B97F4A7C15;
  KernelState state{status, randomKey, known->second};
  parameters.push_back(&state);
  auto start = [&] { opened->launch(code.handle, shape, parameters, stream()); };
  activities ? timed({}, &kernel, shape, start) : start();
  ++pendingLaunches;
  if (opened->isGpu())
    return nothingValue();
  if (Interpreter::interrupted) {
    opened->takeFault();
    return Interpreter::get().checkHealth() ? nothingValue() : Value();
  }
  std::vector<Finding> findings = opened->takeFindings();
  if (findings.empty())
    return nothingValue();
  std::optional<FaultRecord> fault = opened->takeFault();
  Diagnostics diagnostics = describeFindings(findings, launches[state.launch]);
  Interpreter &interpreter = Interpreter::get();
  if (fault && !raiseFault(*fault))
    llvm::append_range(diagnostics, interpreter.describePending());
  // No `catch` may hide what the sanitizer finds.
  interpreter.raise(std::move(diagnostics));
  interpreter.pending.isFatal = options.sanitize;
  return {};
}

} // namespace krn
