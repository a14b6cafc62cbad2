#include "eval/Interpreter.h"

#include "basic/Limits.h"
#include "ir/Subtype.h"
#include "lower/Macros.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Twine.h>
#include <llvm/Support/SaveAndRestore.h>

namespace krn {
namespace {

/// Interpreting this many calls takes about as long as compiling a loop.
constexpr uint64_t kHotLoop = 150000;
constexpr uint64_t kCallsWorthCompiling = 8;
/// Passing sixteen arguments takes about as long as a call.
constexpr uint64_t kBytesOfWorkForArgument = 64;
constexpr uint32_t kHotRecursion = 3000;

using Registers = llvm::SmallVector<Value, 24>;

const Value &read(const Code &code, Operand operand, const Value *registers) {
  return operand.isConstant ? code.constants[operand.index] : registers[operand.index];
}

Value take(const Code &code, Operand operand, Value *registers) {
  if (operand.isLastUse)
    return std::move(registers[operand.index]);
  return read(code, operand, registers);
}

bool isFor(const Match &match, Values arguments, Side side) {
  if (match.world != currentWorld() || match.types.size() != arguments.size() || match.side != side)
    return false;
  for (size_t index = 0; index < arguments.size(); ++index)
    if (match.types[index] != arguments[index].type())
      return false;
  return true;
}

void noteCall(const Code &code, const Instruction &instruction) {
  if (!code.module->isLibrary() && instruction.location)
    Interpreter::userCall = instruction.location.packed();
}

TypeList typesOf(Values values) {
  TypeList types;
  for (const Value &value : values)
    types.push_back(value.type());
  return types;
}

} // namespace

void Interpreter::spread(const Value &collection, llvm::SmallVectorImpl<Value> &out) {
  if (isArray(collection.type()))
    llvm::append_range(out, arrayElements(collection));
  else
    for (size_t index = 0; index < collection.type()->layout().fields.size(); ++index)
      out.push_back(collection.field(index));
}

Value Interpreter::call(Values arguments, const Value *keywords, const Match **cache) {
  if (keywords && keywords->type() == core.emptyNamedTuple)
    keywords = nullptr;
  if (Builtin builtin = arguments[0].type()->name->builtin; builtin != Builtin::None && !keywords)
    return callBuiltin(builtin, arguments.subspan(1));
  const Match *match = cache ? *cache : nullptr;
  if (!match || !isFor(*match, arguments, side) || match->hasKeywords != (keywords != nullptr)) {
    match = &dispatch(typesOf(arguments), side, keywords != nullptr);
    if (cache)
      *cache = match;
  }
  if (mode == Mode::Pure)
    observer->matches.push_back(match);
  if (match->method)
    return invoke(*match, arguments, keywords);
  raiseMethodError(arguments);
  if (keywords && !overstepped)
    pending.diagnostics = {explainMismatch(match->types, side, true, {})};
  return {};
}

Value Interpreter::callBase(std::string_view name, Values arguments) {
  llvm::SmallVector<Value, 6> operands{Module::base().lookup(Symbol(name))};
  if (!operands[0])
    llvm::report_fatal_error("the library lacks Base." + llvm::Twine(name));
  llvm::append_range(operands, arguments);
  return call(operands);
}

Value Interpreter::invoke(const Match &match, Values arguments, const Value *keywords) {
  if (++ticks > tickLimit)
    return overstep();
  if ((reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) < stackLimit || interrupted) && !checkHealth())
    return {};
  Method &method = *match.method;
  if (method.attributes.deviceOnly && side == Side::Host)
    return raise({Diagnostic(DiagnosticKind::DeviceOnly, {},
                             ticked(functionName(arguments[0].type())) +
                                 " can only be called in a kernel, but this runs on the host")
                      .help("launch the code with `@cuda`, or guard the call with `isdevice()`")});
  if (mode == Mode::Unrestricted && !keywords) {
    bool hot = method.activeCalls > 0 && jit != JitPolicy::Never && ++match.recursiveCalls % kHotRecursion == 0;
    if (!match.compiled && (hot || (jit == JitPolicy::Always && !method.module->isLibrary())))
      backend->compile(match);
    if (Value result; match.compiled)
      return match.compiled(&result, arguments.data()), result;
  }
  const Code &code = method.code ? *method.code : codeOf(method);
  Registers registers(code.registerCount);
  size_t next = method.parameterCount + !method.isVariadic;
  std::copy_n(arguments.begin(), next, registers.begin());
  if (method.isVariadic) {
    registers[next] = tupleValue(arguments.subspan(next));
    ++next;
  }
  if (method.takesKeywords)
    registers[next++] = keywords ? *keywords : Value::ofBits(core.emptyNamedTuple, 0);
  llvm::copy(match.variables, registers.begin() + next);
  ++method.activeCalls;
  Value result = execute(code, &method, registers.data());
  --method.activeCalls;
  return result;
}

Value Interpreter::run(const Code &code, Values arguments) {
  Registers registers(code.registerCount);
  llvm::copy(arguments, registers.begin());
  return execute(code, nullptr, registers.data());
}

Value Interpreter::executeCall(const Code &code, const Instruction &instruction, Value *registers) {
  noteCall(code, instruction);
  llvm::SmallVector<Value, 8> arguments;
  for (Operand operand : instruction.operands) {
    if (operand.isSplat)
      spread(take(code, operand, registers), arguments);
    else
      arguments.push_back(take(code, operand, registers));
  }
  if (arguments.size() > kMaxValueBytes / sizeof(Value))
    return raise({valueTooLarge({})});
  if (isTooMuch(arguments.size(), kBytesOfWorkForArgument))
    return overstep();
  if (!instruction.hasKeywords)
    return call(arguments, nullptr, &instruction.lastMatch);
  return call(Values(arguments).first(arguments.size() - 1), &arguments.back(), &instruction.lastMatch);
}

Value Interpreter::step(const Code &code, const Instruction &instruction, Values operands) {
  switch (instruction.op) {
  case Op::Call: {
    noteCall(code, instruction);
    const Value *keywords = instruction.hasKeywords ? &operands.back() : nullptr;
    Values positional = operands.first(operands.size() - instruction.hasKeywords);
    if (llvm::none_of(instruction.operands, [](Operand operand) { return operand.isSplat; })) {
      uint64_t before = ticks;
      Value result = call(positional, keywords, &instruction.lastMatch);
      // What compiled code keeps calling is hot too.
      const Match *match = instruction.lastMatch;
      if (result && match && !keywords && !match->compiled && ticks - before > kCallsWorthCompiling &&
          isFor(*match, positional, side) &&
          (match->recursiveCalls += std::min(ticks - before, kHotLoop / 16)) > kHotLoop)
        backend->compile(*match);
      return result;
    }
    llvm::SmallVector<Value, 8> arguments;
    for (auto [operand, value] : llvm::zip(instruction.operands, positional))
      operand.isSplat ? spread(value, arguments) : arguments.push_back(value);
    return call(arguments, keywords, &instruction.lastMatch);
  }
  case Op::GetGlobal: return getGlobal(*instruction.binding);
  case Op::SetGlobal:
    return setGlobal(*instruction.binding, operands[0], operands.size() > 1 ? &operands[1] : nullptr,
                     instruction.definesConstant)
               ? nothingValue()
               : Value();
  case Op::CheckDefined: return raiseUndefined(operands[1].asSymbol(), nullptr);
  case Op::Caught: return catchPending();
  case Op::Define: return mode == Mode::Unrestricted ? backend->define(*instruction.syntax, *code.module) : overstep();
  case Op::Error: return raise({*instruction.diagnostic});
  case Op::Branch: return raiseTypeError("if", core.boolean, operands[0]);
  case Op::Move:
  case Op::Reset:
  case Op::BoundsCheck:
  case Op::Jump:
  case Op::Return: break;
  }
  llvm_unreachable("compiled code does these itself");
}

std::optional<Resumption> Interpreter::onBackEdge(const Code &code, const Method *method, BlockId head,
                                                  Value *registers, uint64_t &since) {
  // One long round says little about the loop itself, so it counts for only a part.
  uint64_t &heat = code.blocks[head].heat;
  heat += std::min(++ticks - since, kHotLoop / 16);
  uint64_t before = std::exchange(since, ticks);
  if (ticks > tickLimit ? !overstep() : interrupted && !checkHealth())
    return Resumption{head, 0, true};
  if (mode != Mode::Unrestricted || jit == JitPolicy::Never || (heat < kHotLoop && jit != JitPolicy::Always))
    return std::nullopt;
  if (jit == JitPolicy::Always && heat < kHotLoop && code.module->isLibrary())
    return std::nullopt;
  std::optional<Resumption> resumption = backend->runLoop(code, method, head, registers);
  // What it took to get to a compiled loop is the work of the loop around it.
  if (resumption)
    since = before;
  else
    heat = 0;
  ticks += 4;
  return resumption;
}

Value Interpreter::execute(const Code &code, const Method *method, Value *registers) {
  BlockId block = 0;
  const Instruction *next = code.blocks[0].instructions.data();
  uint64_t since = ticks;
  while (true) {
    const Instruction &instruction = *next++;
    auto operand = [&](size_t index) { return take(code, instruction.operands[index], registers); };
    Value result;
    bool traced = false;
    switch (instruction.op) {
    case Op::Move: result = operand(0); break;
    case Op::Call: result = executeCall(code, instruction, registers); break;
    case Op::GetGlobal: result = getGlobal(*instruction.binding); break;
    case Op::Reset: registers[instruction.result] = Value(); continue;
    case Op::CheckDefined:
      if (operand(0).bits())
        continue;
      [[fallthrough]];
    case Op::SetGlobal:
    case Op::Caught:
    case Op::Define:
    case Op::Error: {
      llvm::SmallVector<Value, 2> operands;
      for (size_t index = 0; index < instruction.operands.size(); ++index)
        operands.push_back(operand(index));
      result = step(code, instruction, operands);
      break;
    }
    case Op::BoundsCheck: result = boolValue(true); break;
    case Op::Return: return operand(0);
    case Op::Jump:
    case Op::Branch: {
      BlockId target = instruction.targets[0];
      if (instruction.op == Op::Branch) {
        const Value &condition = read(code, instruction.operands[0], registers);
        if (condition.type() != core.boolean) {
          step(code, instruction, {&condition, 1});
          break;
        }
        target = instruction.targets[!condition.bits()];
      }
      std::optional<Resumption> resumption =
          target <= block ? onBackEdge(code, method, target, registers, since) : std::nullopt;
      block = resumption ? resumption->block : target;
      next = code.blocks[block].instructions.data() + (resumption ? resumption->instruction : 0);
      if (!resumption || !resumption->failed)
        continue;
      traced = !pending.trace.empty();
      break;
    }
    }
    if (result) {
      if (instruction.result != kNoRegister)
        registers[instruction.result] = std::move(result);
      continue;
    }
    if (overstepped)
      return {};
    if (!traced)
      addFrame(instruction.location ? instruction.location : next->location, method);
    block = code.blocks[block].handler;
    if (block == kNoBlock)
      return {};
    next = code.blocks[block].instructions.data();
  }
}

Value Interpreter::callBuiltin(Builtin builtin, Values arguments) {
  if (!acceptsArguments(builtin, typesOf(arguments))) {
    if (builtin == Builtin::IfElse && arguments.size() == 3)
      return raiseTypeError("ifelse", core.boolean, arguments[0]);
    llvm::SmallVector<Value, 6> operands{builtinValue(builtin)};
    llvm::append_range(operands, arguments);
    return raiseMethodError(operands);
  }
  bool free = mode == Mode::Unrestricted;
  switch (infoOf(builtin).kind) {
  case BuiltinClass::Bits: return evaluateBits(builtin, arguments);
  case BuiltinClass::Object: return evaluateObject(builtin, arguments);
  case BuiltinClass::Types: return evaluateTypes(builtin, arguments);
  case BuiltinClass::Text: return evaluateText(builtin, arguments);
  case BuiltinClass::Heap: return mode == Mode::Pure ? overstep() : evaluateHeap(builtin, arguments);
  case BuiltinClass::System: return free ? evaluateSystem(builtin, arguments) : overstep();
  case BuiltinClass::Query: return mode == Mode::Pure ? overstep() : backend->callBuiltin(builtin, arguments);
  case BuiltinClass::Driver: return free ? backend->callBuiltin(builtin, arguments) : overstep();
  case BuiltinClass::Device: break;
  }
  return raise({Diagnostic(DiagnosticKind::DeviceOnly, {}, "this can only be done in a kernel, but it runs on the host")
                    .help("launch the code with `@cuda`, or guard the call with `isdevice()`")});
}

Value Interpreter::getGlobal(Binding &binding) {
  const Binding *target = binding.resolve();
  if (mode == Mode::Pure)
    observer->bindings.insert(observer->bindings.end(), {&binding, target});
  if (target && !target->refusal.empty())
    return raise({Diagnostic(DiagnosticKind::Unsupported, {}, target->refusal)});
  if (!target || !target->value)
    return raiseUndefined(binding.name, binding.owner);
  // What is in a mutable constant, such as `ARGS`, is not known before the program runs.
  bool known = target->isConstant && (mode != Mode::Contained || isDeeplyImmutable(target->value));
  return known || mode == Mode::Unrestricted ? target->value : overstep();
}

bool Interpreter::setGlobal(Binding &binding, Value value, const Value *type, bool constant) {
  if (binding.holder)
    return setGlobal(binding.inModule(), std::move(value), type, constant);
  std::string name = ticked(binding.name.text());
  if (mode != Mode::Unrestricted)
    return static_cast<bool>(overstep());
  if (binding.isImported || (binding.isConstant && !constant))
    return static_cast<bool>(raiseError("cannot assign to " + name +
                                        (binding.isImported ? ", which is imported" : ", which is a constant")));
  if (constant && binding.value && !binding.isConstant)
    return static_cast<bool>(raiseError("cannot make " + name + " a constant, as it already is a variable"));
  if (type && !type->asType())
    return static_cast<bool>(raiseTypeError("typeassert", core.type->wrapper, *type));
  bool changesMeaning = constant || !binding.isDeclared || (type && type->asType() != binding.declaredType);
  if (type)
    binding.declaredType = type->asType();
  if (value && binding.declaredType && !isSubtype(value.type(), binding.declaredType)) {
    value = callBase("convert", std::array{typeValue(binding.declaredType), value});
    if (!value)
      return false;
  }
  binding.isDeclared = true;
  binding.isConstant = constant;
  if (value)
    binding.value = std::move(value);
  if (changesMeaning && !binding.owner->isLibrary())
    backend->bindingChanged(binding);
  return true;
}

Value Interpreter::restricted(Mode newMode, Side newSide, uint64_t calls, llvm::function_ref<Value()> action) {
  llvm::SaveAndRestore savedMode(mode, newMode);
  llvm::SaveAndRestore savedSide(side, newSide);
  llvm::SaveAndRestore savedLimit(tickLimit, ticks + calls);
  llvm::SaveAndRestore savedOverstep(overstepped, false);
  return action();
}

bool Interpreter::isTooMuch(uint64_t count, uint64_t bytesEach) {
  if (mode == Mode::Unrestricted)
    return false;
  ticks += std::min<uint64_t>(count, UINT32_MAX) * std::max<uint64_t>(bytesEach, 1) / 1024;
  return ticks > tickLimit;
}

Value Interpreter::unrestricted(llvm::function_ref<Value()> action) {
  llvm::SaveAndRestore savedTicks(ticks);
  llvm::SaveAndRestore savedJit(jit, JitPolicy::Never);
  return restricted(Mode::Unrestricted, Side::Host, UINT64_MAX - ticks, action);
}

Value Interpreter::callAtCompileTime(Values functionAndArguments) {
  return unrestricted([&] { return call(functionAndArguments); });
}

Value Interpreter::runAtCompileTime(const Code &code, Values arguments) {
  bool gaveUp = false;
  Value result = unrestricted([&] {
    if (runsNothing && !code.module->isLibrary())
      tickLimit = ticks + kMaxCompileTimeCalls;
    Value value = run(code, arguments);
    gaveUp = overstepped;
    return value;
  });
  return gaveUp ? unrestricted([&] {
    return raise({Diagnostic(DiagnosticKind::LimitExceeded, {},
                             "this must be evaluated to compile the program, and has not ended after " +
                                 std::to_string(kMaxCompileTimeCalls) + " calls")});
  })
                : result;
}

void Interpreter::addMethod(Method &method) {
  for (MethodTable *table : insertMethod(method)) {
    const TypeName *function = method.parameterTypes->parameters[0]->unwrapped()->name;
    if (method.module->isLibrary() || (function && function->isClosure))
      continue;
    advanceWorld();
    backend->methodAdded(*table, method);
  }
}

} // namespace krn
