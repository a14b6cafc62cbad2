// What only device code has: faults, atomics, and the builtins that each target lowers its own way.
#include "codegen/Emitter.h"

#include <llvm/ADT/StringSwitch.h>

namespace krn {

CallChain Emitter::chainFromKernel() const {
  CallChain result = chain(false);
  llvm::append_range(result, outerChain);
  return result;
}

uint32_t Emitter::newSite(Abstracts thrown) {
  std::vector<Site> &sites = unit.sites.sites;
  CallChain calls = chainFromKernel();
  // The copies of one place in the source are one site.
  if (thrown.empty()) {
    std::vector<uint64_t> key;
    for (const SourceFrame &call : calls)
      key.push_back(call.location.packed());
    if (auto [known, added] = unit.siteIndex.try_emplace(std::move(key), sites.size()); !added)
      return known->second;
  }
  sites.push_back({std::move(calls), std::move(thrown)});
  return sites.size() - 1;
}

/// Ends the current path with a fault. `thrown` is a function and the arguments that make the exception.
void Emitter::fault(const Items &thrown) {
  Abstracts types;
  Scalars words;
  for (const Item &item : thrown) {
    bool fits = words.size() + item.scalars.size() <= kFaultWords && item.type.isConcrete();
    types.push_back(fits ? item.type
                         : Abstract::of(stringValue("(a value of type " + toString(item.type.type()) + ")")));
    if (fits)
      for (auto [leaf, scalar] : llvm::zip(unit.leavesOf(item.type.type()), item.scalars)) {
        bool isString = leaf.kind == Leaf::Kind::Object;
        llvm::Value *bits = isString ? builder.CreateLoad(builder.getInt32Ty(),
                                                          builder.CreateConstGEP1_32(builder.getInt32Ty(), scalar, -1))
                                     : asInteger(scalar);
        words.push_back(builder.CreateZExt(bits, builder.getInt64Ty()));
      }
  }
  faults.push_back({builder.GetInsertBlock(), newSite(std::move(types)), std::move(words)});
  builder.ClearInsertionPoint();
}

void Emitter::faultWith(std::string_view baseType, Items arguments) {
  arguments.insert(arguments.begin(), constantItem(Module::base().lookup(Symbol(baseType))));
  fault(arguments);
}

/// Ends the thread after a fault that has been recorded.
void Emitter::abandon() {
  if (!unit.device->exitThread(builder))
    builder.CreateBr(failed);
  builder.ClearInsertionPoint();
}

/// All the faults of a function share one copy of the code that writes the record.
void Emitter::finish() {
  if (faults.empty())
    return;
  size_t count = 0;
  for (const Fault &each : faults)
    count = std::max(count, each.words.size());
  std::vector<Arrival> arrivals;
  for (Fault &each : faults) {
    each.words.resize(count, llvm::UndefValue::get(builder.getInt64Ty()));
    each.words.push_back(builder.getInt32(each.site));
    arrivals.push_back({each.block, {{{}, each.words}}});
  }
  Scalars words = merge(arrivals)[0].scalars;
  unit.device->recordFault(builder, context, words.back(), llvm::ArrayRef(words).drop_back());
  abandon();
}

void Emitter::noteAccess(AccessKind kind, llvm::Value *&address, const Type *element, const Item *written) {
  if (unit.device && unit.device->watchesAccesses() && storedSize(element) > 0)
    address = unit.device->noteAccess(builder, context, newSite(), kind, address, storedSize(element),
                                      written ? spill(*written) : nullptr);
}

Item Emitter::emitAtomic(const CallCase &call, const Items &arguments) {
  constexpr auto kRelaxed = llvm::AtomicOrdering::Monotonic;
  llvm::SyncScope::ID scope = unit.device->atomicScope(builder.getContext());
  const Item &pointer = arguments[call.builtin == Builtin::Atomic];
  const Type *element = call.builtin == Builtin::AtomicLoad ? call.result.type() : arguments.back().type.type();
  llvm::Value *address = scalarOf(pointer), *value = scalarOf(arguments.back());
  llvm::Align alignment(element->layout().size);
  llvm::Type *bits = builder.getIntNTy(8 * alignment.value());
  llvm::Instruction *operation = nullptr;
  noteAccess(call.builtin == Builtin::AtomicLoad    ? AccessKind::AtomicRead
             : call.builtin == Builtin::AtomicStore ? AccessKind::AtomicWrite
                                                    : AccessKind::AtomicUpdate,
             address, element);
  if (call.builtin == Builtin::AtomicStore) {
    builder.CreateAlignedStore(builder.CreateZExt(asInteger(value), bits), address, alignment)
        ->setAtomic(kRelaxed, scope);
    return {call.result};
  }
  if (call.builtin == Builtin::AtomicLoad) {
    llvm::LoadInst *read = builder.CreateAlignedLoad(bits, address, alignment);
    read->setAtomic(kRelaxed, scope);
    operation = read;
  } else if (call.builtin == Builtin::AtomicCas) {
    llvm::Value *pair = builder.CreateAtomicCmpXchg(address, asInteger(scalarOf(arguments[1])), asInteger(value),
                                                    alignment, kRelaxed, kRelaxed, scope);
    operation = llvm::cast<llvm::Instruction>(builder.CreateExtractValue(pair, 0));
  } else {
    using Rmw = llvm::AtomicRMWInst;
    auto op = llvm::StringSwitch<Rmw::BinOp>(arguments[0].type.constant().asSymbol().text())
                  .Case("add", Rmw::Add)
                  .Case("sub", Rmw::Sub)
                  .Case("and", Rmw::And)
                  .Case("or", Rmw::Or)
                  .Case("xor", Rmw::Xor)
                  .Case("min", Rmw::Min)
                  .Case("max", Rmw::Max)
                  .Case("umin", Rmw::UMin)
                  .Case("umax", Rmw::UMax)
                  .Case("inc", Rmw::UIncWrap)
                  .Case("dec", Rmw::UDecWrap)
                  .Case("fadd", Rmw::FAdd)
                  .Default(Rmw::Xchg);
    operation =
        builder.CreateAtomicRMW(op, address, op == Rmw::FAdd ? value : asInteger(value), alignment, kRelaxed, scope);
  }
  atomics.push_back(operation);
  llvm::Type *type = unit.leavesOf(element)[0].type;
  return {call.result, {operation->getType() == type ? operation : fromInteger(operation, type)}};
}

Item Emitter::emitDevice(const CallCase &call, const Items &arguments) {
  DeviceTarget &device = *unit.device;
  switch (call.builtin) {
  case Builtin::Atomic:
  case Builtin::AtomicCas:
  case Builtin::AtomicLoad:
  case Builtin::AtomicStore: return emitAtomic(call, arguments);
  case Builtin::LoadConstant: return emitAccess(call, arguments, {});
  case Builtin::StaticShared:
    return {call.result,
            {device.staticShared(builder, context,
                                 storedSize(arguments[0].type.asType()) * arguments[1].type.constant().bits())}};
  case Builtin::LaunchChild: {
    Scalars shape = scalarsOf(arguments[2]), addresses{spill(arguments[0])};
    llvm::append_range(shape, scalarsOf(arguments[3]));
    shape.push_back(scalarOf(arguments[4]));
    // Each child draws other random numbers than its parent and its siblings.
    llvm::Value *key = device.emit(builder, context, {Builtin::RandomKey})[0];
    auto stir = [&](const DeviceCall &source) {
      llvm::Value *more = builder.CreateZExt(device.emit(builder, context, source)[0], builder.getInt64Ty());
      key = builder.CreateAdd(builder.CreateMul(builder.CreateXor(key, more), builder.getInt64(0x9E3779B97F4A7C15)),
                              builder.getInt64(1));
    };
    stir({Builtin::RandomCounter});
    for (std::string_view name : {"tid_x", "tid_y", "tid_z", "ctaid_x", "ctaid_y", "ctaid_z"})
      stir({Builtin::Special, name});
    shape.push_back(key);
    for (size_t index = 0; index < arguments[1].type.type()->parameters.size(); ++index)
      addresses.push_back(spill(fieldOf(arguments[1], index)));
    whenTrue(builder.CreateIsNotNull(device.launchChild(builder, context, *call.callee, addresses, shape)), [&] {
      auto text = [](const char *part) { return constantItem(stringValue(part)); };
      faultWith("error",
                {text("cannot launch a child kernel with blocks="), arguments[2], text(", threads="), arguments[3],
                 text(", shmem="), arguments[4], text(": the shape is impossible, or too many launches are pending")});
    });
    return {call.result};
  }
  default: break;
  }
  DeviceCall lowered{call.builtin, {}, {}, newSite(), splitDepth > 0 || !outerChain.empty()};
  for (const Item &argument : arguments) {
    Value constant = argument.type.constant();
    if (constant.type() == core.symbol)
      lowered.selector = constant.asSymbol().text();
    else
      llvm::append_range(lowered.arguments, scalarsOf(argument));
  }
  return {call.result, device.emit(builder, context, lowered)};
}

} // namespace krn
