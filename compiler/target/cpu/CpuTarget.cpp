// Kernels as host code, for the CPU device.
#include "codegen/Unit.h"
#include "target/Kernel.h"
#include "target/host/Jit.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/Support/TimeProfiler.h>

namespace krn {
namespace {

class CpuTarget final : public DeviceTarget {
public:
  CpuTarget(llvm::Module &module, bool sanitize) : unit(module, *this, this), sanitize(sanitize) {}

  /// The `CpuKernelCode` of a kernel, which is compiled by `emitAll`.
  llvm::GlobalVariable *codeFor(const Specialization &root) {
    llvm::GlobalVariable *&code = codes[&root];
    if (!code) {
      Builder builder(unit.module.getContext());
      code = new llvm::GlobalVariable(
          unit.module, llvm::StructType::get(builder.getPtrTy(), builder.getInt32Ty(), builder.getInt32Ty()), true,
          llvm::GlobalValue::ExternalLinkage, nullptr, "krn.kernel." + mangle(root.name()));
      pending.push_back(&root);
    }
    return code;
  }

  void emitAll() {
    std::vector<std::pair<const Specialization *, llvm::Function *>> threads;
    while (!pending.empty()) {
      const Specialization *root = pending.pop_back_val();
      threads.emplace_back(root, emitThread(*root));
    }
    // A parent and its children may share functions, so they share one plan of shared memory and one way to run.
    Builder builder(unit.module.getContext());
    for (auto [root, thread] : threads)
      codes[root]->setInitializer(llvm::ConstantStruct::get(
          llvm::cast<llvm::StructType>(codes[root]->getValueType()),
          {emitEntry(*root, thread), builder.getInt32(sharedBytes), builder.getInt32(cooperative)}));
  }

  Scalars emit(Builder &builder, llvm::Value *context, const DeviceCall &call) override {
    const Scalars &arguments = call.arguments;
    llvm::Value *zero = builder.getInt32(0);
    auto vote = [&](Meeting meeting, llvm::Value *mask) {
      return meet(builder, meeting, call.site,
                  {mask, builder.CreateZExt(arguments.back(), builder.getInt32Ty()), zero, zero});
    };
    switch (call.builtin) {
    case Builtin::Special: return {special(builder, context, call)};
    case Builtin::Clock64: return {unit.call(builder, "krn_cpu_clock", builder.getInt64Ty(), {})};
    case Builtin::RandomKey:
      return {builder.CreateLoad(builder.getInt64Ty(), field(builder, context, offsetof(CpuContext, randomKey)))};
    case Builtin::RandomCounter: {
      llvm::Value *place = field(builder, context, offsetof(CpuContext, randomCounter)),
                  *count = builder.CreateLoad(builder.getInt64Ty(), place);
      builder.CreateStore(builder.CreateAdd(count, builder.getInt64(1)), place);
      return {count};
    }
    case Builtin::Barrier: meet(builder, Meeting::Barrier, call.site, {zero, zero, zero, zero}); return {};
    case Builtin::BarrierCount: return {vote(Meeting::BarrierCount, zero)};
    case Builtin::BarrierAnd: return {builder.CreateIsNotNull(vote(Meeting::BarrierAnd, zero))};
    case Builtin::BarrierOr: return {builder.CreateIsNotNull(vote(Meeting::BarrierOr, zero))};
    case Builtin::WarpBarrier:
      meet(builder, Meeting::WarpBarrier, call.site, {arguments[0], zero, zero, zero});
      return {};
    case Builtin::VoteBallot: return {vote(Meeting::Ballot, arguments[0])};
    case Builtin::Shuffle:
      return {meet(builder,
                   llvm::StringSwitch<Meeting>(call.selector)
                       .Case("up", Meeting::ShuffleUp)
                       .Case("down", Meeting::ShuffleDown)
                       .Case("bfly", Meeting::ShuffleXor)
                       .Default(Meeting::ShuffleIndex),
                   call.site, arguments)};
    case Builtin::Fence:
      if (sanitize)
        unit.call(builder, "krn_cpu_fence", builder.getVoidTy(),
                  {threadNumber(builder, context), builder.getInt32(call.selector != "block")});
      builder.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
      return {};
    case Builtin::DynamicShared:
      return {builder.CreateLoad(builder.getPtrTy(), field(builder, context, offsetof(CpuContext, dynamicShared)))};
    case Builtin::Printf:
      builder.CreateCall(unit.module.getOrInsertFunction(
                             "printf", llvm::FunctionType::get(builder.getInt32Ty(), {builder.getPtrTy()}, true)),
                         arguments);
      return {builder.getInt32(arguments.size() - 1)};
    case Builtin::Mma: return multiplyMatrices(builder, call);
    case Builtin::Nanosleep: return {};
    default: llvm::report_fatal_error("the CPU device lacks " + llvm::Twine(infoOf(call.builtin).name));
    }
  }

  llvm::Value *staticShared(Builder &builder, llvm::Value *context, uint64_t bytes) override {
    uint64_t offset = llvm::alignTo(sharedBytes, 32);
    sharedBytes = offset + bytes;
    return field(builder,
                 builder.CreateLoad(builder.getPtrTy(), field(builder, context, offsetof(CpuContext, staticShared))),
                 offset);
  }

  llvm::Value *launchChild(Builder &builder, llvm::Value *, const Specialization &child,
                           llvm::ArrayRef<llvm::Value *> arguments, llvm::ArrayRef<llvm::Value *> shape) override {
    Scalars addresses, sizes;
    for (auto [address, type] : llvm::zip(arguments, child.arguments))
      if (uint64_t size = type.type()->layout().size) {
        addresses.push_back(address);
        sizes.push_back(builder.getInt64(size));
      }
    return unit.call(builder, "krn_cpu_launch", builder.getInt32Ty(),
                     {codeFor(child), array(builder, shape, 8), array(builder, addresses, 8), array(builder, sizes, 8),
                      builder.getInt64(sizes.size()), shape[7]});
  }

  void recordFault(Builder &builder, llvm::Value *context, llvm::Value *site,
                   llvm::ArrayRef<llvm::Value *> words) override {
    llvm::Value *record = stackSlot(builder, llvm::ArrayType::get(builder.getInt8Ty(), sizeof(FaultRecord)));
    builder.CreateStore(site, field(builder, record, offsetof(FaultRecord, site)));
    for (size_t axis = 0; axis < 3; ++axis) {
      builder.CreateStore(coordinate(builder, context, offsetof(CpuContext, block), axis),
                          field(builder, record, offsetof(FaultRecord, block) + 4 * axis));
      builder.CreateStore(coordinate(builder, context, offsetof(CpuContext, thread), axis),
                          field(builder, record, offsetof(FaultRecord, thread) + 4 * axis));
    }
    for (auto [index, word] : llvm::enumerate(words))
      builder.CreateStore(word, field(builder, record, offsetof(FaultRecord, words) + 8 * index));
    unit.call(builder, "krn_cpu_fault", builder.getVoidTy(), {record})->addFnAttr(llvm::Attribute::Cold);
  }

  llvm::Value *poll(Builder &builder, llvm::Value *) override {
    cooperative = true;
    return builder.CreateIsNotNull(unit.call(builder, "krn_cpu_poll", builder.getInt32Ty(), {}));
  }

  llvm::Value *pollInterrupt(Builder &builder) override {
    return builder.CreateIsNotNull(builder.CreateLoad(
        builder.getInt8Ty(), unit.module.getOrInsertGlobal("krn_cpu_failed", builder.getInt8Ty()), true));
  }

  bool exitThread(Builder &) override { return false; }
  bool watchesAccesses() const override { return sanitize; }

  llvm::Value *noteAccess(Builder &builder, llvm::Value *context, uint32_t site, AccessKind kind, llvm::Value *address,
                          uint64_t bytes, llvm::Value *written) override {
    return unit.call(builder, "krn_cpu_access", builder.getPtrTy(),
                     {threadNumber(builder, context), builder.getInt32(site),
                      builder.getInt32(static_cast<uint32_t>(kind)), address, builder.getInt64(bytes),
                      written ? written : llvm::ConstantPointerNull::get(builder.getPtrTy())});
  }

  Unit unit;
  uint64_t sharedBytes = 0;

private:
  static llvm::Value *field(Builder &builder, llvm::Value *base, size_t offset) {
    return builder.CreateConstInBoundsGEP1_64(builder.getInt8Ty(), base, offset);
  }

  static llvm::Value *coordinate(Builder &builder, llvm::Value *context, size_t offset, size_t axis) {
    return builder.CreateLoad(builder.getInt32Ty(), field(builder, context, offset + 4 * axis));
  }

  static llvm::Value *array(Builder &builder, llvm::ArrayRef<llvm::Value *> elements, size_t width) {
    llvm::Value *slot = stackSlot(builder, llvm::ArrayType::get(builder.getInt8Ty(), width * elements.size()));
    for (auto [index, element] : llvm::enumerate(elements))
      builder.CreateStore(element, field(builder, slot, width * index));
    return slot;
  }

  static llvm::Value *threadNumber(Builder &builder, llvm::Value *context) {
    llvm::Value *number = builder.getInt32(0);
    for (size_t axis : {2, 1, 0})
      number = builder.CreateAdd(
          builder.CreateMul(number, coordinate(builder, context, offsetof(CpuContext, blockSize), axis)),
          coordinate(builder, context, offsetof(CpuContext, thread), axis));
    return number;
  }

  llvm::Value *meet(Builder &builder, Meeting meeting, uint32_t site, Scalars operands) {
    cooperative = true;
    operands.insert(operands.begin(), {builder.getInt32(static_cast<uint32_t>(meeting)), builder.getInt32(site)});
    return unit.call(builder, "krn_cpu_meet", builder.getInt32Ty(), operands);
  }

  llvm::Value *special(Builder &builder, llvm::Value *context, const DeviceCall &call) {
    std::string_view name = call.selector;
    if (name == "laneid")
      return builder.CreateAnd(threadNumber(builder, context), 31);
    if (name == "activemask")
      return meet(builder, Meeting::ActiveMask, call.site, Scalars(4, builder.getInt32(0)));
    if (name == "clock")
      return builder.CreateTrunc(unit.call(builder, "krn_cpu_clock", builder.getInt64Ty(), {}), builder.getInt32Ty());
    if (name == "dynamic_shared_size")
      return coordinate(builder, context, offsetof(CpuContext, dynamicSharedBytes), 0);
    if (name.starts_with("sm_"))
      return builder.getInt32(name == "sm_major" ? kDefaultCapability / 10 : kDefaultCapability % 10);
    size_t offset = name.starts_with("tid")     ? offsetof(CpuContext, thread)
                    : name.starts_with("ntid")  ? offsetof(CpuContext, blockSize)
                    : name.starts_with("ctaid") ? offsetof(CpuContext, block)
                                                : offsetof(CpuContext, gridSize);
    // The ranges that a GPU's registers have let LLVM see that index arithmetic does not wrap.
    llvm::Value *value = coordinate(builder, context, offset, name.back() - 'x');
    uint32_t limit = name.ends_with("ctaid_x")                      ? INT32_MAX - (name[0] != 'n')
                     : name.find("ctaid") != std::string_view::npos ? 65535
                                                                    : 1024;
    builder.CreateAssumption(builder.CreateICmpULE(value, builder.getInt32(limit)));
    return value;
  }

  Scalars multiplyMatrices(Builder &builder, const DeviceCall &call) {
    cooperative = true;
    llvm::Value *fragments = array(builder, call.arguments, 4);
    unit.call(builder, "krn_cpu_mma", builder.getVoidTy(), {builder.getInt32(call.site), fragments});
    Scalars result;
    for (size_t index = 6; index < 10; ++index)
      result.push_back(builder.CreateLoad(builder.getFloatTy(), field(builder, fragments, 4 * index)));
    return result;
  }

  llvm::Function *newFunction(Builder &builder, llvm::Type *result, size_t pointers) {
    auto *function = llvm::Function::Create(
        llvm::FunctionType::get(result, llvm::SmallVector<llvm::Type *>(pointers, builder.getPtrTy()), false),
        llvm::Function::InternalLinkage, "kernel", unit.module);
    function->setDoesNotThrow();
    builder.SetInsertPoint(llvm::BasicBlock::Create(builder.getContext(), "", function));
    return function;
  }

  /// `bool thread(CpuContext *, Argument *...)`, which gives false after a fault.
  llvm::Function *emitThread(const Specialization &root) {
    Builder builder(unit.module.getContext());
    llvm::Function *function = newFunction(builder, builder.getInt1Ty(), 1 + root.arguments.size());
    function->addFnAttr(llvm::Attribute::AlwaysInline);
    auto *failed = llvm::BasicBlock::Create(builder.getContext(), "failed", function);
    Builder(failed).CreateRet(builder.getFalse());
    Scalars addresses;
    for (auto [index, type] : llvm::enumerate(root.arguments))
      addresses.push_back(type.isConstant() ? nullptr : function->getArg(index + 1));
    unit.emitKernel(builder, root, addresses, function->getArg(0), failed);
    builder.CreateRet(builder.getTrue());
    return function;
  }

  llvm::Function *emitEntry(const Specialization &root, llvm::Function *thread) {
    Builder builder(unit.module.getContext());
    llvm::Function *entry = newFunction(builder, builder.getVoidTy(), 2);
    // Private copies, which no store in the kernel can be thought to change.
    auto copyOf = [&](llvm::Value *source, uint64_t bytes, unsigned alignment) {
      llvm::Value *copy = stackSlot(builder, llvm::ArrayType::get(builder.getInt8Ty(), bytes));
      builder.CreateMemCpy(copy, llvm::Align(8), source, llvm::Align(alignment), bytes);
      return copy;
    };
    Scalars arguments{copyOf(entry->getArg(1), sizeof(CpuContext), 8)};
    size_t next = 0;
    for (Abstract type : root.arguments) {
      const Layout &layout = type.type()->layout();
      arguments.push_back(
          layout.size ? copyOf(builder.CreateLoad(builder.getPtrTy(), field(builder, entry->getArg(0), 8 * next++)),
                               layout.size, layout.alignment)
                      : arguments[0]);
    }
    auto *done = llvm::BasicBlock::Create(builder.getContext(), "done", entry);
    Builder(done).CreateRetVoid();
    emitLoops(builder, thread, arguments, cooperative ? 0 : 3, done);
    builder.CreateBr(done);
    return entry;
  }

  /// Calls the thread for each position along the first `axes` of the block.
  static void emitLoops(Builder &builder, llvm::Function *thread, const Scalars &arguments, size_t axes,
                        llvm::BasicBlock *done) {
    auto newBlock = [&] { return llvm::BasicBlock::Create(builder.getContext(), "", done->getParent()); };
    llvm::Value *context = arguments[0];
    llvm::BasicBlock *after = newBlock();
    if (axes == 0) {
      builder.CreateStore(builder.getInt64(0), field(builder, context, offsetof(CpuContext, randomCounter)));
      builder.CreateCondBr(builder.CreateCall(thread, arguments), after, done);
    } else {
      llvm::Value *count = coordinate(builder, context, offsetof(CpuContext, blockSize), axes - 1);
      llvm::BasicBlock *before = builder.GetInsertBlock(), *head = newBlock();
      builder.CreateBr(head);
      builder.SetInsertPoint(head);
      llvm::PHINode *index = builder.CreatePHI(builder.getInt32Ty(), 2);
      builder.CreateStore(index, field(builder, context, offsetof(CpuContext, thread) + 4 * (axes - 1)));
      emitLoops(builder, thread, arguments, axes - 1, done);
      llvm::Value *next = builder.CreateAdd(index, builder.getInt32(1), "", true, true);
      index->addIncoming(builder.getInt32(0), before);
      index->addIncoming(next, builder.GetInsertBlock());
      builder.CreateCondBr(builder.CreateICmpSLT(next, count), head, after);
    }
    builder.SetInsertPoint(after);
  }

  bool sanitize;
  bool cooperative = false;
  llvm::DenseMap<const Specialization *, llvm::GlobalVariable *> codes;
  llvm::SmallVector<const Specialization *> pending;
};

} // namespace

CompiledKernels compileForCpu(const KernelRequest &kernel, bool sanitize, bool pollsInterrupts) {
  llvm::TimeTraceScope timing("CompileForCpu", kernel.root->name());
  static bool announced = false;
  if (!std::exchange(announced, true))
    for (auto [name, address] : cpuDeviceFunctions())
      defineRuntimeSymbol(name, address);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = newHostModule(context);
  CpuTarget target(*module, sanitize);
  target.unit.pollsInterrupts = pollsInterrupts;
  std::string symbol = target.codeFor(*kernel.root)->getName().str();
  target.emitAll();
  CompiledKernels result{.sites = std::move(target.unit.sites), .staticSharedBytes = target.sharedBytes};
  result.image.name = kernel.root->name();
  result.image.code = std::static_pointer_cast<const CpuKernelCode>(linkHostModule(*module, symbol, true));
  return result;
}

} // namespace krn
