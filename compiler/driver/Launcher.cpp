// Choosing the device, and its memory, streams and events.
#include "driver/Launcher.h"

#include "device/Check.h"
#include "runtime/Toolkit.h"

#include <llvm/Support/SaveAndRestore.h>
#include <llvm/Support/TimeProfiler.h>
#include <random>

namespace krn {
namespace {

Value pairValue(uint64_t first, uint64_t second) {
  return tupleValue(std::array{intValue(static_cast<int64_t>(first)), intValue(static_cast<int64_t>(second))});
}

/// For destructors. If the context is dead, so is what they would free, and the next call reports it.
void quietly(llvm::function_ref<void()> action) {
  try {
    action();
  } catch (const DeviceError &) {
    return;
  }
}

/// Does ahead of time what the first launch of any program would.
void rehearse(Inference &inference) {
  llvm::SaveAndRestore allocations(hostAllocations());
  Module &cuda = *LibraryLoader::instance->package(KRN_SYMBOL("CUDA"));
  inference.resultOf(cuda.lookup(KRN_SYMBOL("rehearsal")).type(), Side::Host);
  const Type *array = cuda.lookup(KRN_SYMBOL("RehearsalArray")).asType();
  Diagnostics errors;
  if (const Specialization *kernel =
          checkKernel(inference, {cuda.lookup(KRN_SYMBOL("rehearsal_kernel")).type(), array, array}, {}, {}, errors))
    compileToPtx(KernelRequest{kernel}, {.lines = PtxOptions::Lines::Tables});
  report(errors);
}

/// The part that all of a device's resources share.
struct DeviceResource : ResourcePayload {
  uint64_t handle = 0;
  bool isBuffer = false;
};

} // namespace

struct Launcher::OwnedStream {
  Device &device;
  Stream handle;

  explicit OwnedStream(Device &device) : device(device), handle(device.createStream()) {}
  OwnedStream(const OwnedStream &) = delete;
  OwnedStream &operator=(const OwnedStream &) = delete;
  ~OwnedStream() {
    quietly([&] { device.destroyStream(handle); });
  }
};

struct Launcher::StreamResource : DeviceResource {
  std::shared_ptr<OwnedStream> stream;
};

struct Launcher::EventResource : DeviceResource {
  Device &device;

  explicit EventResource(Device &device) : device(device) { handle = device.createEvent(); }
  ~EventResource() override {
    quietly([&] { device.destroyEvent(handle); });
  }
};

/// Each stream that uses a buffer first waits for the one that used it last, so freeing it behind that one is safe.
struct Launcher::Buffer : DeviceResource {
  Device &device;
  std::shared_ptr<OwnedStream> lastUser;
  bool released = false;

  explicit Buffer(Device &device) : device(device) { isBuffer = true; }
  ~Buffer() override { release(); }
  Stream lastStream() const { return lastUser ? lastUser->handle : 0; }
  void release() {
    if (!std::exchange(released, true) && handle)
      quietly([&] { device.free(handle, lastStream()); });
  }
};

Stream Launcher::stream() const { return selected ? selected->handle : 0; }

void Launcher::warmUp() {
  if (options.choice != DeviceChoice::Cpu && !opened && !starting.valid())
    starting = std::async(std::launch::async, [this, which = ordinal] { return openGpu(which, absence); });
}

Device &Launcher::open() {
  llvm::TimeTraceScope timing("OpenDevice");
  warmUp();
  // A GPU takes hundreds of milliseconds to start, and finding that there is none takes a few.
  if (starting.valid() && starting.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout)
    rehearse(inference);
  if (starting.valid())
    opened = starting.get();
  if (!opened && options.choice == DeviceChoice::Gpu)
    throw DeviceError("there is no GPU to run on: " + absence + "; `--device=cpu` runs kernels on the CPU device");
  if (!opened && options.choice == DeviceChoice::Auto)
    std::fprintf(stderr, "krn: %s, so kernels run on the CPU device\n", absence.c_str());
  if (!opened)
    opened = openCpuDevice(options.sanitize);
  status = opened->status();
  for (int axis = 0; axis < 3; ++axis) {
    maxBlock[axis] = opened->attribute(attribute::kMaxBlock + axis);
    maxGrid[axis] = opened->attribute(attribute::kMaxGrid + axis);
  }
  maxThreads = opened->attribute(attribute::kMaxThreads);
  maxShared = opened->attribute(attribute::kMaxSharedOptIn);
  std::random_device entropy;
  randomKey = uint64_t{entropy()} << 32 | entropy();
  return *opened;
}

Value Launcher::wait(std::optional<Stream> only) {
  device().synchronize(only);
  pendingLaunches = 0;
  return checkFaults();
}

bool Launcher::finish() { return !opened || call(Builtin::DeviceSynchronize, {}); }

Value Launcher::allocate(int64_t bytes) {
  auto buffer = std::make_unique<Buffer>(device());
  buffer->lastUser = selected;
  try {
    buffer->handle = bytes == 0 ? 0 : device().allocate(bytes, stream());
  } catch (const DeviceError &error) {
    if (!error.outOfMemory)
      throw;
    Value type = LibraryLoader::instance->package(KRN_SYMBOL("CUDA"))->lookup(KRN_SYMBOL("OutOfGPUMemoryError"));
    Value exception = Interpreter::get().call(
        std::array{type, intValue(bytes), intValue(static_cast<int64_t>(device().memory().first))});
    return exception ? Interpreter::get().raise(exception) : Value();
  }
  ++allocations.count;
  allocations.bytes += bytes;
  return resourceValue(buffer.release());
}

Value Launcher::handleOf(ResourcePayload &payload) {
  auto &resource = static_cast<DeviceResource &>(payload);
  auto *buffer = resource.isBuffer ? static_cast<Buffer *>(&resource) : nullptr;
  if (buffer && buffer->released)
    return Interpreter::get().raise("ArgumentError", {stringValue("this array has been freed with `unsafe_free!`")});
  if (buffer && &buffer->device != opened.get())
    return Interpreter::get().raise("ArgumentError", {stringValue("this array is on another device")});
  if (buffer && buffer->lastUser != selected) {
    EventResource done(device());
    device().record(done.handle, buffer->lastStream());
    device().orderAfter(stream(), done.handle);
    buffer->lastUser = selected;
  }
  return uintValue(resource.handle);
}

Value Launcher::callMemory(Builtin builtin, Values arguments) {
  auto word = [&](size_t index) { return arguments[index].bits(); };
  if (arguments.back().asInt() > 0) {
    if (builtin == Builtin::DeviceUpload)
      timed("[copy to device]", nullptr, {},
            [&] { device().upload(word(0), arguments[1].as<void *>(), word(2), stream()); });
    else if (builtin == Builtin::DeviceDownload)
      timed("[copy to host]", nullptr, {},
            [&] { device().download(arguments[0].as<void *>(), word(1), word(2), stream()); });
    else if (builtin == Builtin::DeviceCopy)
      timed("[copy on device]", nullptr, {}, [&] { device().copy(word(0), word(1), word(2), stream()); });
    else
      timed("[fill]", nullptr, {}, [&] { device().fill(word(0), word(1), word(2), word(3), stream()); });
  }
  if (builtin != Builtin::DeviceDownload)
    return nothingValue();
  pendingLaunches = 0;
  return checkFaults();
}

Value Launcher::callDevice(Builtin builtin, Values arguments) {
  auto word = [&](size_t index) { return arguments[index].bits(); };
  auto number = [&](size_t index) { return arguments[index].asInt(); };
  auto loaded = [&] { return kernelOf(arguments[0]).general.handle; };
  switch (builtin) {
  case Builtin::ResourceRelease:
    if (auto *resource = static_cast<DeviceResource *>(arguments[0].as<ResourcePayload *>()); resource->isBuffer)
      static_cast<Buffer *>(resource)->release();
    break;
  case Builtin::ToolkitLibrary: return stringValue(findToolkitLibrary(std::string(arguments[0].asString())));
  case Builtin::DeviceIsGpu: return boolValue(device().isGpu());
  case Builtin::DeviceName: return stringValue(device().name());
  case Builtin::DeviceCount: return intValue(device().count());
  case Builtin::DeviceSelect:
    if (number(0) != ordinal)
      return Interpreter::get().raise(
          {Diagnostic(DiagnosticKind::Unsupported, {}, "krn uses one GPU in a process, which is device 0")
               .help("choose it with the environment variable CUDA_VISIBLE_DEVICES")});
    break;
  case Builtin::DriverVersion: return intValue(device().driverVersion());
  case Builtin::DeviceReport: return stringValue(versionReport());
  case Builtin::DeviceAttribute: return intValue(device().attribute(static_cast<int>(number(0))));
  case Builtin::DeviceMemory: return std::apply(pairValue, device().memory());
  case Builtin::DeviceAllocate: return allocate(number(0));
  case Builtin::DeviceAllocations: return pairValue(allocations.count, allocations.bytes);
  case Builtin::DeviceReclaim: device().reclaim(); break;
  case Builtin::DeviceUpload:
  case Builtin::DeviceDownload:
  case Builtin::DeviceCopy:
  case Builtin::DeviceFill: return callMemory(builtin, arguments);
  case Builtin::DeviceSynchronize: return wait(std::nullopt);
  case Builtin::DeviceSeed: device(), randomKey = word(0); break;
  case Builtin::StreamCreate: {
    auto resource = std::make_unique<StreamResource>();
    resource->stream = std::make_shared<OwnedStream>(device());
    streams[resource->handle = resource->stream->handle] = resource->stream;
    return resourceValue(resource.release());
  }
  case Builtin::StreamSelect: selected = word(0) ? streams[word(0)].lock() : nullptr; break;
  case Builtin::StreamSelected: return uintValue(stream());
  case Builtin::StreamSynchronize: return wait(word(0));
  case Builtin::StreamWait: device().orderAfter(word(0), word(1)); break;
  case Builtin::EventCreate: return resourceValue(new EventResource(device()));
  case Builtin::EventRecord: device().record(word(0), word(1)); break;
  case Builtin::EventSynchronize: device().waitFor(word(0)), pendingLaunches = 0; return checkFaults();
  case Builtin::EventDone: return boolValue(device().isDone(word(0)));
  case Builtin::EventElapsed: return floatValue(device().secondsBetween(word(0), word(1)));
  case Builtin::KernelAttribute: return intValue(device().kernelAttribute(loaded(), static_cast<int>(number(1))));
  case Builtin::KernelOccupancy: return std::apply(pairValue, device().bestShape(loaded(), number(1), number(2)));
  case Builtin::KernelActiveBlocks: return intValue(device().activeBlocks(loaded(), number(1), number(2)));
  case Builtin::PendingLaunches: return intValue(pendingLaunches);
  case Builtin::Reflect: return reflect(arguments[0].asSymbol());
  default: return profile(word(0));
  }
  return nothingValue();
}

Value Launcher::raise(DiagnosticKind kind, const std::string &message) {
  Interpreter &interpreter = Interpreter::get();
  Value type = LibraryLoader::instance->package(KRN_SYMBOL("CUDA"))->lookup(KRN_SYMBOL("CuError"));
  if (Value exception = interpreter.call(std::array{type, stringValue(message)})) {
    interpreter.raise(exception);
    interpreter.pending.diagnostics = {{kind, {}, message}};
  }
  return {};
}

Value Launcher::call(Builtin builtin, Values arguments) {
  try {
    // Every launch takes these three, so they skip the large frame of the rest.
    return builtin == Builtin::ResourceHandle ? handleOf(*arguments[0].as<ResourcePayload *>())
           : builtin == Builtin::Kernel       ? findKernel(arguments)
           : builtin == Builtin::Launch       ? launch(arguments)
                                              : callDevice(builtin, arguments);
  } catch (const DeviceError &error) {
    return raise(DiagnosticKind::DeviceFailure, error.what());
  }
}

} // namespace krn
