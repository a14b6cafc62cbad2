#include "driver/Session.h"

#include "target/host/Jit.h"

#include <llvm/Support/SaveAndRestore.h>
#include <llvm/Support/TimeProfiler.h>
#include <unistd.h>

namespace krn {

static Value fold(Values arguments, const Value *keywords, Side side, Dependencies &used) {
  constexpr uint64_t kMaxCalls = 5000;
  Interpreter &interpreter = Interpreter::get();
  llvm::SaveAndRestore observing(interpreter.observer, &used);
  llvm::SaveAndRestore allocations(hostAllocations());
  return interpreter.restricted(Interpreter::Mode::Pure, side, kMaxCalls,
                                [&] { return interpreter.call(arguments, keywords); });
}

Session::Session(const DeviceOptions &options)
    : inference(fold), launcher(inference, options), host(inference, launcher) {
  initializeCore();
  Evaluator::instance = &interpreter;
  interpreter.backend = this;
  LibraryLoader::instance = &library.emplace();
  std::string_view jit = std::getenv("KRN_JIT") ? std::getenv("KRN_JIT") : "";
  interpreter.jit = jit == "always" ? JitPolicy::Always : jit == "never" ? JitPolicy::Never : JitPolicy::WhenHot;
}

void Session::methodAdded(const MethodTable &table, const Method &method) {
  const TypeName *function = method.parameterTypes->parameters[0]->unwrapped()->name;
  libraryIsExtended |= !function || function->module->isLibrary();
  inference.methodAdded(table, method);
}

void Session::bindingChanged(const Binding &binding) {
  advanceWorld();
  inference.bindingChanged(binding);
}

void Session::moduleUsed(Module &, Module &used) {
  advanceWorld();
  inference.namesAdded();
  if (used.isLibrary() && used.name().is("CUDA") && !inference.analyzing)
    launcher.warmUp();
}

Value Session::query(Builtin builtin, Values arguments) {
  TypeList types{arguments[0].type()};
  if (builtin == Builtin::Applicable) {
    for (const Value &argument : arguments.subspan(1))
      types.push_back(argument.type());
    return boolValue(types[0]->name->builtin != Builtin::None || dispatch(types, Side::Host, false).method);
  }
  llvm::append_range(types, arguments[1].asType()->parameters);
  if (!isTuple(arguments[1].asType()) || types.back()->is(TypeKind::Vararg))
    return typeValue(core.any);
  llvm::SaveAndRestore allocations(hostAllocations());
  return typeValue(
      visibleType(inference.resultOf(types, builtin == Builtin::DeviceReturnType ? Side::Device : Side::Host).type()));
}

Value Session::hostCode(Values arguments) {
  TypeList types;
  for (const Value &argument : arguments.subspan(1))
    types.push_back(argument.type());
  const Match &match = dispatch(types, Side::Host, false);
  if (!match.method)
    return interpreter.raiseMethodError(arguments.subspan(1));
  const Specialization &root = inference.infer(match);
  Symbol form = arguments[0].asSymbol();
  return stringValue(form.is("llvm")       ? hostLlvmText(root)
                     : form.is("warntype") ? withWarnings(root, isatty(STDOUT_FILENO))
                                           : toString(root));
}

Value Session::callBuiltin(Builtin builtin, Values arguments) {
  if (infoOf(builtin).kind == BuiltinClass::Query)
    return query(builtin, arguments);
  return builtin == Builtin::HostCode ? hostCode(arguments) : launcher.call(builtin, arguments);
}

int Session::conclude(const Value &result) {
  if (result && launcher.finish())
    return 0;
  report(interpreter.describePending());
  return 1;
}

void Session::reclaim() {
  launcher.reclaim();
  host.reclaim();
  freeReplacedMethods();
  inference.sweep();
}

void Session::exit(int status) { quit(conclude(nothingValue()) ? 1 : status); }

void quit(int status) {
  if (llvm::timeTraceProfilerEnabled())
    llvm::consumeError(llvm::timeTraceProfilerWrite(std::getenv("KRN_TIME_TRACE"), ""));
  if (std::fflush(nullptr) != 0 && status == 0) {
    std::perror("krn: error: cannot write the output");
    status = 1;
  }
  std::_Exit(status);
}

} // namespace krn
