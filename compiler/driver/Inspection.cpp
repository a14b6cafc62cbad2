// Looking at kernels: their code, and where the device's time goes.
#include "device/Check.h"
#include "driver/Launcher.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/Support/FormatVariadic.h>
#include <unistd.h>

namespace krn {

/// `:end` gives the listings of the kernels that were used since another form was asked for.
Value Launcher::reflect(Symbol form) {
  reflecting = form.is("end") ? Symbol() : form;
  reflected.clear();
  return stringValue(std::exchange(reflection, ""));
}

std::string Launcher::typedListing(const Specialization &root) const {
  std::string text;
  for (const Specialization *function : userFunctionsOf(root))
    text += (reflecting.is("warntype") ? withWarnings(*function, isatty(STDOUT_FILENO)) : toString(*function)) + "\n";
  return text;
}

void Launcher::inspect(const Kernel &kernel) {
  if (llvm::is_contained(reflected, &kernel))
    return;
  reflected.push_back(&kernel);
  if (reflecting.is("typed") || reflecting.is("warntype")) {
    reflection += typedListing(*kernel.root);
    return;
  }
  using Lines = PtxOptions::Lines;
  Lines lines = reflecting.is("llvm") ? Lines::None : reflecting.is("sass") ? Lines::Tables : Lines::Comments;
  CompiledKernels compiled =
      compileToPtx(KernelRequest{kernel.root.get(), kernel.options},
                   {.capability = capability(), .stopAtLlvm = reflecting.is("llvm"), .lines = lines});
  if (!compiled.error.empty())
    throw DeviceError(compiled.error);
  reflection += reflecting.is("sass") ? disassemble(compiled.image, capability()) : compiled.image.ptx;
}

void Launcher::timed(std::string_view name, const Kernel *kernel, const LaunchShape &shape,
                     llvm::function_ref<void()> action) {
  if (!activities)
    return action();
  Activity activity{!kernel                        ? std::string(name)
                    : kernel->options.name.empty() ? kernel->root->name()
                                                   : kernel->options.name,
                    kernel, shape, device().createEvent(), device().createEvent()};
  device().record(activity.start, stream());
  action();
  device().record(activity.end, stream());
  activities->push_back(std::move(activity));
}

static std::string timeText(double seconds) {
  return seconds >= 1      ? llvm::formatv("{0:F2} s", seconds).str()
         : seconds >= 1e-3 ? llvm::formatv("{0:F2} ms", seconds * 1e3).str()
                           : llvm::formatv("{0:F2} us", seconds * 1e6).str();
}

Value Launcher::profile(bool start) {
  std::vector<Activity> done = std::exchange(activities, start ? std::optional(std::vector<Activity>()) : std::nullopt)
                                   .value_or(std::vector<Activity>());
  if (start)
    return stringValue("");
  device().synchronize(std::nullopt);
  struct Row {
    const Activity *last;
    size_t calls = 0;
    double seconds = 0;
  };
  std::vector<Row> rows;
  double total = 0;
  for (const Activity &activity : done) {
    auto row = llvm::find_if(rows, [&](const Row &each) {
      return each.last->name == activity.name && each.last->kernel == activity.kernel;
    });
    row = row == rows.end() ? rows.insert(row, {&activity}) : row;
    double seconds = device().secondsBetween(activity.start, activity.end);
    *row = {&activity, row->calls + 1, row->seconds + seconds};
    total += seconds;
    device().destroyEvent(activity.start);
    device().destroyEvent(activity.end);
  }
  llvm::stable_sort(rows, [](const Row &left, const Row &right) { return left.seconds > right.seconds; });
  constexpr const char *kLine = "{0,6} {1,10} {2,7} {3,10} {4,9} {5,7} {6,6} {7,9}  {8}\n";
  std::string text =
      llvm::formatv("Device time: {0}, on {1}\n", timeText(total), device().name()).str() +
      llvm::formatv(kLine, "Share", "Time", "Calls", "Each", "Registers", "Shared", "Local", "Occupancy", "Name").str();
  for (const Row &row : rows) {
    const Kernel *kernel = row.last->kernel;
    const LaunchShape &shape = row.last->shape;
    auto onGpu = [&](int code) {
      return kernel && device().isGpu() ? std::to_string(device().kernelAttribute(kernel->general.handle, code)) : "-";
    };
    std::string occupancy = "-";
    if (kernel && device().isGpu())
      occupancy = std::to_string(100 * llvm::alignTo(shape.threads(), 32) *
                                 device().activeBlocks(kernel->general.handle, shape.threads(), shape.sharedBytes) /
                                 device().attribute(attribute::kMaxThreadsPerMultiprocessor)) +
                  "%";
    text += llvm::formatv(kLine, llvm::formatv("{0:F1}%", total > 0 ? 100 * row.seconds / total : 0).str(),
                          timeText(row.seconds), row.calls, timeText(row.seconds / static_cast<double>(row.calls)),
                          onGpu(attribute::kKernelRegisters),
                          kernel ? std::to_string(kernel->staticShared + shape.sharedBytes) : "-",
                          onGpu(attribute::kKernelLocal), occupancy, row.last->name)
                .str();
  }
  return checkFaults() ? stringValue(text) : Value();
}

} // namespace krn
