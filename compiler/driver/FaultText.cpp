#include "driver/FaultText.h"

#include "eval/Interpreter.h"

#include <llvm/ADT/STLExtras.h>

namespace krn {
namespace {

std::string nameOf(const SourceFrame &frame) {
  return functionName(frame.method->parameterTypes->parameters[0]->unwrapped());
}

Value readValue(const Type *type, llvm::function_ref<Value(const Type *)> nextWord) {
  if (type == core.string || type->isPrimitive())
    return nextWord(type);
  if (type == core.any)
    return nextWord(core.uint64), nextWord(core.uint64), nothingValue();
  std::vector<Value> fields;
  for (const Layout::Field &field : type->layout().fields)
    fields.push_back(readValue(field.stored, nextWord));
  return structValue(type, fields);
}

} // namespace

Location placeOf(const CallChain &chain) {
  auto user = llvm::find_if(chain, [](const SourceFrame &frame) { return isUserCode(frame.location); });
  return user == chain.end() ? Location() : user->location;
}

void addCalls(Diagnostic &diagnostic, const CallChain &chain, Location launch) {
  const SourceFrame *inner = nullptr;
  for (const SourceFrame &frame : chain) {
    if (!isUserCode(frame.location))
      continue;
    if (inner)
      diagnostic.note(frame.location, "in " + ticked(nameOf(*inner)) + ", called here");
    inner = &frame;
  }
  if (isUserCode(launch) && launch != diagnostic.location)
    diagnostic.note(launch, chain.back().method->module->isLibrary()
                                ? "in an array operation that runs on the device, from here"
                                : "in the kernel " + ticked(nameOf(chain.back())) + ", launched here");
}

std::vector<Value> thrownAt(const Site &site, llvm::function_ref<Value(const Type *)> nextWord) {
  std::vector<Value> thrown;
  for (Abstract part : site.thrown)
    thrown.push_back(part.isConstant() ? part.constant() : readValue(part.type(), nextWord));
  return thrown;
}

Value buildException(Values thrown) {
  Value exception = Interpreter::get().callBase("build_exception", thrown);
  return exception ? exception : Interpreter::get().catchPending();
}

std::optional<std::string> faultMessage(const Value &exception) {
  Value text = Interpreter::get().callBase("error_text", {&exception, 1});
  if (!text)
    return std::nullopt;
  std::string message(text.asString());
  if (std::string_view name = "BoundsError"; message.starts_with(name))
    message.insert(name.size(), " (out of bounds)");
  return message;
}

} // namespace krn
