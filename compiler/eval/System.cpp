// The builtins that reach outside the program.
#include "eval/Interpreter.h"

#include "lower/Macros.h"

#include <chrono>
#include <dlfcn.h>
#include <ffi.h>

namespace krn {
namespace {

int lastErrno = 0;

ffi_type *foreignType(const Type *type) {
  if (type == core.nothing)
    return &ffi_type_void;
  if (type == core.string)
    return &ffi_type_pointer;
  if (type == core.float64 || type == core.float32)
    return type == core.float64 ? &ffi_type_double : &ffi_type_float;
  switch (type->isConcrete && type->isPrimitive() ? type->layout().size : 0) {
  case 1: return isSigned(type) ? &ffi_type_sint8 : &ffi_type_uint8;
  case 2: return isSigned(type) ? &ffi_type_sint16 : &ffi_type_uint16;
  case 4: return isSigned(type) ? &ffi_type_sint32 : &ffi_type_uint32;
  case 8: return &ffi_type_uint64;
  default: return nullptr;
  }
}

void *findFunction(const Value &name) {
  static std::unordered_map<uint64_t, void *> known;
  if (name.type() != core.symbol)
    return isPointer(name.type()) ? name.as<void *>() : nullptr;
  void *&function = known[name.bits()];
  return function ? function : function = dlsym(RTLD_DEFAULT, name.asSymbol().text().data());
}

Value callForeign(Values arguments) {
  void *function = findFunction(arguments[0]);
  const Type *resultType = arguments[1].asType();
  llvm::SmallVector<ffi_type *, 8> types;
  llvm::SmallVector<uint64_t, 8> words;
  for (const Value &argument : arguments.subspan(2)) {
    types.push_back(foreignType(argument.type()));
    words.push_back(argument.type() == core.string ? reinterpret_cast<uint64_t>(argument.asString().data())
                                                   : argument.bits());
  }
  ffi_cif interface{};
  if (!function || resultType == core.string || !foreignType(resultType) || llvm::is_contained(types, nullptr) ||
      ffi_prep_cif(&interface, FFI_DEFAULT_ABI, types.size(), foreignType(resultType), types.data()) != FFI_OK)
    return Interpreter::get().raiseError("cannot call the C function " + toString(arguments[0]) + " with these types");
  llvm::SmallVector<void *, 8> addresses;
  for (uint64_t &word : words)
    addresses.push_back(&word);
  uint64_t result = 0;
  errno = 0;
  ffi_call(&interface, reinterpret_cast<void (*)()>(function), &result, addresses.data());
  lastErrno = errno;
  return Value::load(resultType, &result);
}

} // namespace

Value evaluateSystem(Builtin builtin, Values arguments) {
  Interpreter &interpreter = Interpreter::get();
  switch (builtin) {
  case Builtin::Foreign: return callForeign(arguments);
  case Builtin::Errno: return intValue(lastErrno);
  case Builtin::StandardFile: {
    FILE *file = arguments[0].asInt() == 0 ? stdin : arguments[0].asInt() == 1 ? stdout : stderr;
    return Value::ofBits(typeOfLetter('p'), reinterpret_cast<uint64_t>(file));
  }
  case Builtin::Arguments: {
    std::vector<Value> strings;
    for (const std::string &argument : interpreter.arguments)
      strings.push_back(stringValue(argument));
    return vectorValue(core.string, strings);
  }
  case Builtin::ProgramFile: return stringValue(interpreter.programFile);
  case Builtin::MethodCount: return intValue(std::ssize(tablesFor(arguments[0].type())[0]->methods));
  case Builtin::IsInteractive: return boolValue(interpreter.interactive);
  case Builtin::Exit: return interpreter.backend->exit(static_cast<int>(arguments[0].asInt())), Value();
  case Builtin::TimeNs:
    return uintValue(std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count());
  case Builtin::Allocations: {
    AllocationCount total = hostAllocations();
    return tupleValue(
        std::array{intValue(static_cast<int64_t>(total.count)), intValue(static_cast<int64_t>(total.bytes))});
  }
  default: return interpreter.backend->include(std::string(arguments[1].asString()), Module::fromValue(arguments[0]));
  }
}

} // namespace krn
