// Throwing, catching, and wording what nothing catches.
#include "eval/Interpreter.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/Twine.h>
#include <llvm/Support/SaveAndRestore.h>

namespace krn {
namespace {

constexpr size_t kMaxFrames = 400;

/// Places the diagnostic at the innermost line of the user's, and lists the calls that led there.
void addTrace(Diagnostic &diagnostic, const Thrown &thrown, bool placed) {
  constexpr size_t kMaxNotes = 24;
  bool showLibrary = std::getenv("KRN_STDLIB_DIR") != nullptr;
  const Thrown::Frame *inner = nullptr;
  size_t repeats = 0, shown = 0;
  for (const Thrown::Frame &frame : thrown.trace) {
    if (!isUserCode(frame.location)) {
      if (showLibrary && !inner && ++shown < kMaxNotes)
        diagnostic.note(frame.location, "in " + ticked(frame.function));
      continue;
    }
    if (!inner && !placed)
      diagnostic.location = frame.location;
    else if (inner && (inner->location == frame.location || ++shown > kMaxNotes))
      ++repeats;
    else if (inner && !inner->function.empty())
      diagnostic.note(frame.location, "in " + ticked(inner->function) + ", called here");
    else if (inner)
      diagnostic.note(frame.location, "included here");
    inner = &frame;
  }
  if (repeats + thrown.omittedFrames > 0)
    diagnostic.note({}, "and " + std::to_string(repeats + thrown.omittedFrames) + " more calls");
}

} // namespace

Value Interpreter::overstep() {
  overstepped = true;
  return {};
}

Value Interpreter::raise(Value exception) {
  if (mode != Mode::Unrestricted)
    return overstep();
  pending = {std::move(exception)};
  return {};
}

Value Interpreter::raise(std::string_view baseType, std::initializer_list<Value> arguments) {
  if (mode != Mode::Unrestricted)
    return overstep();
  static unsigned depth = 0;
  if (depth > 8)
    llvm::report_fatal_error("the library cannot construct Base." + llvm::Twine(baseType));
  llvm::SaveAndRestore nested(depth, depth + 1);
  llvm::SaveAndRestore reserve(stackLimit, uintptr_t{0});
  Value exception = callBase(baseType, arguments);
  return exception ? raise(exception) : Value();
}

Value Interpreter::raise(Diagnostics diagnostics) {
  auto first = llvm::find_if(diagnostics, [](const Diagnostic &each) { return each.severity == Severity::Error; });
  raise(first->kind == DiagnosticKind::Unsupported ? "UnsupportedError" : "ErrorException",
        {stringValue(first->message)});
  if (!overstepped)
    pending.diagnostics = std::move(diagnostics);
  return {};
}

Value Interpreter::raiseMethodError(Values functionAndArguments) {
  return raise("MethodError", {functionAndArguments[0], tupleValue(functionAndArguments.subspan(1))});
}

Value Interpreter::raiseTypeError(std::string_view where, const Type *expected, const Value &got) {
  return raise("TypeError", {symbolValue(Symbol(where)), stringValue(""), typeValue(expected), got});
}

Value Interpreter::raiseUndefined(Symbol name, Module *module) {
  raise("UndefVarError", {symbolValue(name)});
  if (!overstepped)
    pending.help = module ? suggestionFor(name, *module) : "this variable is local, and is read before it is assigned";
  return {};
}

Value Interpreter::rethrow(const Value *exception) {
  if (mode != Mode::Unrestricted)
    return overstep();
  if (exception && !identical(*exception, caught.exception))
    return raise(*exception);
  if (!caught.exception)
    return raiseError("`rethrow()` is not allowed outside a `catch` block");
  pending = caught;
  // The frame that rethrows is about to add itself again.
  skipFrame = !pending.trace.empty();
  return {};
}

void Interpreter::addFrame(Location location, const Method *method) {
  if (std::exchange(skipFrame, false))
    return;
  if (pending.trace.size() >= kMaxFrames && method) {
    ++pending.omittedFrames;
    return;
  }
  pending.trace.push_back({location, method ? functionName(method->parameterTypes->parameters[0]->unwrapped()) : ""});
}

Value Interpreter::catchPending() {
  if (pending.isFatal && !interactive) {
    report(describePending());
    backend->exit(1);
  }
  caught = std::exchange(pending, {});
  return caught.exception;
}

bool Interpreter::checkHealth() {
  // With no stack limit, the compiler is about its own business, which must not be left half done.
  if (interrupted && mode == Mode::Unrestricted && stackLimit != 0) {
    if (interrupted < kForcefulInterrupt)
      interrupted = 0;
    return static_cast<bool>(raise("InterruptException"));
  }
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) >= stackLimit || raise("StackOverflowError");
}

Diagnostics Interpreter::describePending(Location fallback) {
  Thrown thrown = std::exchange(pending, {});
  Diagnostics result = thrown.diagnostics;
  if (result.empty()) {
    Value text = callAtCompileTime(std::array{Module::base().lookup(KRN_SYMBOL("error_text")), thrown.exception});
    std::string message = text.type() == core.string ? std::string(text.asString()) : toString(thrown.exception);
    pending = {};
    Symbol name = thrown.exception ? thrown.exception.type()->name->name : Symbol();
    DiagnosticKind kind = name.is("UndefVarError")      ? DiagnosticKind::UndefinedName
                          : name.is("UnsupportedError") ? DiagnosticKind::Unsupported
                                                        : DiagnosticKind::UncaughtException;
    result.emplace_back(kind, Location(), message).help(thrown.help);
    if (name.is("MethodError") && isTuple(thrown.exception.field(1).type())) {
      TypeList types{thrown.exception.field(0).type()};
      llvm::append_range(types, thrown.exception.field(1).type()->parameters);
      if (types[0]->name->builtin != Builtin::None || !dispatch(types, Side::Host, false).method) {
        result[0] = explainMismatch(types, Side::Host, false, {});
        result[0].message = "MethodError: " + result[0].message;
      }
    }
  }
  for (Diagnostic &diagnostic : result) {
    bool placed = isUserCode(diagnostic.location);
    if (!placed && (fallback || llvm::any_of(thrown.trace, [](auto &frame) { return isUserCode(frame.location); }))) {
      if (diagnostic.location)
        diagnostic.note(diagnostic.location, "in the library");
      diagnostic.location = fallback;
    }
    if (&diagnostic == &result.back() && diagnostic.kind != DiagnosticKind::KernelFault)
      addTrace(diagnostic, thrown, placed);
  }
  return result;
}

} // namespace krn
