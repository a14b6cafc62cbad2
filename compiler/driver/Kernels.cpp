// Compiling, loading and unloading kernels.
#include "device/Check.h"
#include "driver/Launcher.h"
#include "runtime/Toolkit.h"
#include "target/Cache.h"

#include <llvm/Support/SaveAndRestore.h>
#include <llvm/Support/TimeProfiler.h>
#include <numeric>

namespace krn {
namespace {

/// An integer, or a tuple of up to three; empty for anything else.
std::vector<int64_t> positiveIntegers(const Value &value) {
  llvm::SmallVector<Value> items{value};
  if (isTuple(value.type()))
    items.clear(), Interpreter::spread(value, items);
  std::vector<int64_t> numbers;
  for (const Value &item : items)
    if (item.type()->isPrimitive() && !isFloat(item.type()) && item.asInt() > 0 && item.asInt() <= INT32_MAX)
      numbers.push_back(item.asInt());
  return numbers.size() == items.size() && numbers.size() <= 3 ? numbers : std::vector<int64_t>();
}

int64_t product(llvm::ArrayRef<int64_t> numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), int64_t{1}, std::multiplies());
}

} // namespace

KernelOptions kernelOptions(const Value &values, std::string &problem) {
  constexpr std::array<std::string_view, 12> kNames{"threads",    "blocks",        "shmem",   "stream",
                                                    "launch",     "dynamic",       "name",    "maxthreads",
                                                    "minthreads", "blocks_per_sm", "maxregs", "fastmath"};
  KernelOptions options;
  for (auto [index, name] : llvm::enumerate(values.type()->layout().names)) {
    Value value = values.field(index);
    std::vector<int64_t> numbers = positiveIntegers(value);
    if (name.is("name") && value.type() == core.string)
      options.name = value.asString();
    else if (name.is("fastmath") && value.type() == core.boolean)
      options.fastMath = value.bits();
    else if ((name.is("maxthreads") || name.is("minthreads")) && !numbers.empty() && product(numbers) <= 1024)
      (name.is("maxthreads") ? options.maxThreads : options.exactThreads) = numbers;
    else if ((name.is("blocks_per_sm") || name.is("maxregs")) && numbers.size() == 1)
      (name.is("maxregs") ? options.maxRegisters : options.blocksPerMultiprocessor) = numbers[0];
    else if (std::string_view closest = closestName(name.text(), kNames); !llvm::is_contained(kNames, name.text()))
      problem = "`@cuda` has no option " + ticked(name.text()) +
                (closest.empty() ? "" : "; did you mean " + ticked(closest) + "?");
    else if (llvm::find(kNames, name.text()) < kNames.begin() + 4)
      problem = ticked(name.text()) + " belongs to the launch, so it cannot go with `launch=false`";
    else if (value.type() != core.nothing)
      problem = ticked(toString(value)) + " is not a valid value for " + ticked(name.text());
  }
  return options;
}

/// The newest chip that krn knows whose code this GPU runs.
int Launcher::capability() {
  int actual = 10 * device().attribute(attribute::kMajor) + device().attribute(attribute::kMinor);
  std::vector<int> known = supportedCapabilities();
  if (actual < known[0])
    throw DeviceError("this GPU has compute capability " + std::to_string(actual / 10) + "." +
                      std::to_string(actual % 10) +
                      ", and krn needs 7.0 or later; `--device=cpu` runs kernels on the CPU device");
  return *std::prev(llvm::upper_bound(known, actual));
}

Value Launcher::findKernel(Values arguments) {
  Value handle;
  for (const Value &known : kernels[{arguments[1].type(), arguments[2].type()}])
    if (const Kernel &kernel = kernelOf(known);
        kernel.root->isValid() && kernel.optionValues.type() == arguments[3].type() &&
        (arguments[3].type() == core.emptyNamedTuple || identical(kernel.optionValues, arguments[3])))
      handle = known;
  if (!handle)
    handle = compileKernel(Location::unpack(arguments[0].bits()), arguments[1], arguments[2], arguments[3]);
  if (handle && reflecting)
    inspect(kernelOf(handle));
  return handle;
}

Value Launcher::compileKernel(Location site, const Value &function, const Value &arguments, const Value &optionValues) {
  Interpreter &interpreter = Interpreter::get();
  llvm::SaveAndRestore hostCount(hostAllocations());
  std::string problem;
  Value handle = resourceValue(new Kernel);
  Kernel &kernel = kernelOf(handle);
  kernel.function = function.type();
  kernel.arguments = arguments.type();
  // The options may be on the stack of compiled code.
  kernel.optionValues = Value::load(optionValues.type(), optionValues.data());
  kernel.options = kernelOptions(optionValues, problem);
  if (!problem.empty())
    return interpreter.raise("ArgumentError", {stringValue(problem)});
  TypeList types{function.type()};
  llvm::append_range(types, arguments.type()->parameters);
  Diagnostics diagnostics;
  site = isUserCode(site) ? site : Location();
  const Specialization *root = checkKernel(inference, types, site, {}, diagnostics);
  if (!root) {
    // What a kernel's types are matters most when they are why it is refused.
    if (const Match &match = dispatch(types, Side::Device, false); reflecting.is("warntype") && match.method)
      std::fputs(typedListing(inference.infer(match)).c_str(), stdout);
    return interpreter.raise(std::move(diagnostics));
  }
  kernel.root = pin(*root);
  CompiledKernels compiled = compile({root, kernel.options});
  if (compiled.staticSharedBytes > kMaxStaticShared)
    return interpreter.raise({tooMuchShared(compiled.staticSharedBytes, site)});
  if (!compiled.error.empty())
    return interpreter.raise({Diagnostic(DiagnosticKind::Toolchain, site, compiled.error)});
  const std::vector<int64_t> &bounds =
      kernel.options.exactThreads.empty() ? kernel.options.maxThreads : kernel.options.exactThreads;
  compiled.image.maxThreads = bounds.empty() ? 0 : product(bounds);
  load(compiled, kernel.general);
  kernel.maxThreads = device().kernelAttribute(kernel.general.handle, attribute::kKernelMaxThreads);
  kernel.staticShared = device().kernelAttribute(kernel.general.handle, attribute::kKernelShared);
  if (options.specialize && device().isGpu() && site && !compiled.image.launchesKernels) {
    llvm::erase_if(types, [](const Type *type) { return type->isSingleton(); });
    bool isLimited = kernel.options.blocksPerMultiprocessor || kernel.options.maxRegisters;
    kernel.variants.emplace(
        types, Variants::Traits{.mergeable = compiled.mergeable,
                                .hasLoops = compiled.hasLoops,
                                .registers = isLimited ? INT32_MAX
                                                       : device().kernelAttribute(kernel.general.handle,
                                                                                  attribute::kKernelRegisters),
                                .multiprocessors = device().attribute(attribute::kMultiprocessors),
                                .residentThreads = device().attribute(attribute::kMaxThreadsPerMultiprocessor)});
  }
  llvm::SmallVector<Value, 1> &known = kernels[{function.type(), arguments.type()}];
  llvm::erase_if(
      known, [&](const Value &each) { return !kernelOf(each).root->isValid() && (outdated.push_back(each), true); });
  return known.emplace_back(handle);
}

CompiledKernels Launcher::compile(const KernelRequest &request) {
  if (device().isGpu())
    return compileToPtx(request, {.capability = capability(), .lines = PtxOptions::Lines::Tables});
  return compileForCpu(request, options.sanitize, Interpreter::get().interactive);
}

void Launcher::load(CompiledKernels &compiled, LoadedKernel &loaded) {
  llvm::TimeTraceScope timing("LoadKernel");
  KernelImage &image = compiled.image;
  if (Device &gpu = device(); gpu.isGpu() && image.launchesKernels)
    image.cubin = cached({"cubin", image.ptx, std::to_string(gpu.attribute(attribute::kMajor)),
                          std::to_string(gpu.attribute(attribute::kMinor)), fileIdentity(gpu.driverPath()),
                          fileIdentity(requireDeviceRuntime())},
                         [&] { return gpu.link(image); });
  loaded.handle = device().load(image);
  loaded.sites = std::move(compiled.sites);
}

void Launcher::reclaim() {
  auto unload = [&](const LoadedKernel &code) {
    if (code.handle)
      device().unload(code.handle);
  };
  llvm::erase_if(outdated, [&](const Value &handle) {
    if (handle.object()->references > 1)
      return false;
    const Kernel &kernel = kernelOf(handle);
    unload(kernel.general);
    if (kernel.variants)
      for (const Variants::Variant &variant : kernel.variants->all())
        unload(variant.code);
    return true;
  });
}

} // namespace krn
