// The builtins on objects and memory.
#include "eval/Interpreter.h"

#include "basic/Limits.h"
#include "ir/Subtype.h"
#include "lower/Macros.h"

#include <llvm/ADT/STLExtras.h>

namespace krn {
namespace {

Interpreter &interpreter() { return Interpreter::get(); }
bool isPure() { return interpreter().mode == Interpreter::Mode::Pure; }

Value missingField(const Value &object, const Value &key) {
  if (key.type() == core.symbol)
    return interpreter().raise("FieldError", {typeValue(visibleType(object.type())), key});
  return interpreter().raise("BoundsError", {object, key});
}

bool isTooLarge(Values fields) {
  size_t bytes = 0;
  for (const Value &field : fields)
    bytes += field.onHeap() ? storedSize(field.type()) : 1;
  return bytes > kMaxValueBytes;
}

Value newObject(const Type *type, Values fields) {
  if (!type->isConcrete || type->name->kind != TypeName::Kind::Struct)
    return interpreter().raiseError("cannot make an instance of " + ticked(toString(type)) +
                                    ", which is not a concrete struct type");
  if (type->isMutable() && isPure())
    return interpreter().overstep();
  const Layout &layout = type->layout();
  if (layout.size > kMaxValueBytes)
    return interpreter().raise({valueTooLarge({})});
  if (fields.size() > layout.fields.size())
    return interpreter().raiseError("too many fields for " + ticked(toString(type)));
  for (size_t index = 0; index < fields.size(); ++index)
    if (!isSubtype(fields[index].type(), layout.fields[index].declared))
      return interpreter().raiseTypeError("new", layout.fields[index].declared, fields[index]);
  return structValue(type, fields);
}

Value getField(const Value &object, const Value &key) {
  if (object.type() == core.module && key.type() == core.symbol)
    return interpreter().getGlobal(Module::fromValue(object).binding(key.asSymbol()));
  if (const Type *type = object.asType();
      type && type->name && key.type() == core.symbol && key.asSymbol().is("parameters"))
    return evaluateTypes(Builtin::Parameters, {&object, 1});
  if (object.type()->isMutable() && isPure())
    return interpreter().overstep();
  std::optional<size_t> index = fieldIndex(object.type(), key);
  if (!index)
    return missingField(object, key);
  Value field = object.field(*index);
  return field ? field : interpreter().raise("UndefRefError");
}

Value setField(const Value &object, const Value &key, const Value &value) {
  const Type *type = object.type();
  if (isPure())
    return interpreter().overstep();
  if (!type->isMutable())
    return interpreter().raiseError("setfield!: immutable struct of type " + type->name->name.str() +
                                    " cannot be changed");
  std::optional<size_t> index = fieldIndex(type, key);
  if (!index)
    return missingField(object, key);
  if (*index < type->name->constantFields.size() && type->name->constantFields[*index])
    return interpreter().raiseError("setfield!: const field ." + type->name->fieldNames[*index].str() + " of type " +
                                    type->name->name.str() + " cannot be changed");
  const Layout::Field &field = type->layout().fields[*index];
  if (!isSubtype(value.type(), field.declared))
    return interpreter().raiseTypeError("setfield!", field.declared, value);
  value.store(field.stored, object.data() + field.offset);
  return value;
}

Value isDefined(const Value &object, const Value &key) {
  bool isModule = object.type() == core.module && key.type() == core.symbol;
  if ((isModule || object.type()->isMutable()) && isPure())
    return interpreter().overstep();
  if (isModule)
    return boolValue(static_cast<bool>(Module::fromValue(object).lookup(key.asSymbol())));
  std::optional<size_t> index = fieldIndex(object.type(), key);
  return boolValue(index && object.field(*index));
}

/// The keywords that `known`, a `Val` of their names, does not list.
Value otherKeywords(const Value &keywords, const Value &known) {
  const Value &names = known.type()->parameters[0]->literal;
  llvm::SmallVector<Value> listed, values;
  Interpreter::spread(names, listed);
  std::vector<Symbol> others;
  TypeList types;
  for (auto [index, name] : llvm::enumerate(keywords.type()->layout().names))
    if (llvm::none_of(listed, [&](const Value &each) { return each.bits() == name.id(); })) {
      others.push_back(name);
      values.push_back(keywords.field(index));
      types.push_back(values.back().type());
    }
  return structValue(namedTupleType(others, types), values);
}

Value checkKeywords(Values arguments) {
  if (arguments[0].type() == core.emptyNamedTuple)
    return nothingValue();
  Value others = otherKeywords(arguments[0], arguments[1]);
  if (others.type() == core.emptyNamedTuple)
    return nothingValue();
  interpreter().raise("MethodError", {arguments[2], others});
  if (interpreter().mode == Interpreter::Mode::Unrestricted)
    interpreter().pending.diagnostics = {
        unknownKeyword(arguments[2].type(), others.type()->layout().names[0], arguments[1].type(), {})};
  return {};
}

/// The address of an element, or null after throwing.
char *elementAt(const Value &pointer, const Value &index) {
  if (isPure())
    interpreter().overstep();
  else if (pointer.type()->name == core.devicePointer)
    interpreter().raiseError("the host cannot reach device memory through a pointer");
  else
    return pointer.as<char *>() + index.asInt() * static_cast<int64_t>(storedSize(pointer.type()->parameters[0]));
  return nullptr;
}

Value accessMemory(Builtin builtin, Values arguments) {
  const Type *element = arguments[0].type()->parameters[0];
  char *address = elementAt(arguments[0], arguments[builtin == Builtin::Store ? 2 : 1]);
  if (!address)
    return interpreter().pending.exception || isPure() ? Value() : interpreter().raiseError("the pointer is null");
  if (builtin == Builtin::Store && !isSubtype(arguments[1].type(), element))
    return interpreter().raiseTypeError("store!", element, arguments[1]);
  if (builtin == Builtin::Store)
    return arguments[1].store(element, address), nothingValue();
  if (builtin == Builtin::Unset)
    return clearReferences(element, address), nothingValue();
  Value value = Value::load(element, address);
  if (builtin == Builtin::IsAssigned)
    return boolValue(static_cast<bool>(value));
  return value ? value : interpreter().raise("UndefRefError");
}

Value refuse(Values arguments) {
  if (interpreter().mode != Interpreter::Mode::Unrestricted)
    return interpreter().overstep();
  Diagnostic diagnostic = refusal(arguments, {});
  interpreter().raise("refusal", {arguments[0], stringValue(diagnostic.message)});
  interpreter().pending.diagnostics = {diagnostic};
  return {};
}

Value methodHints(const Value &function, const Value &arguments) {
  TypeList types{function.type()};
  llvm::append_range(types, arguments.type()->name == core.tuple ? Types(arguments.type()->parameters) : Types());
  bool ambiguous = dispatch(types, Side::Host, false).rivals.size() > 1;
  return stringValue(ambiguous ? callToString(types) + " is ambiguous." : "no method matching " + callToString(types));
}

} // namespace

Value evaluateObject(Builtin builtin, Values arguments) {
  switch (builtin) {
  case Builtin::TypeOf: return typeValue(visibleType(arguments[0].type()));
  case Builtin::Isa: return boolValue(isSubtype(arguments[0].type(), arguments[1].asType()));
  case Builtin::Identical: return boolValue(identical(arguments[0], arguments[1]));
  case Builtin::Opaque: return isPure() ? interpreter().overstep() : arguments[0];
  case Builtin::Tuple: return isTooLarge(arguments) ? interpreter().raise({valueTooLarge({})}) : tupleValue(arguments);
  case Builtin::NamedTuple:
  case Builtin::NewClosure: {
    if (isTooLarge(arguments))
      return interpreter().raise({valueTooLarge({})});
    TypeList types;
    for (const Value &field : arguments.subspan(1))
      types.push_back(field.type());
    return structValue(builtin == Builtin::NewClosure
                           ? dataType(arguments[0].asType()->unwrapped()->name, types)
                           : dataType(core.namedTuple, {arguments[0].type()->parameters[0], tupleType(types)}),
                       arguments.subspan(1));
  }
  case Builtin::New: return newObject(arguments[0].asType(), arguments.subspan(1));
  case Builtin::Fields: {
    if (arguments[0].type()->layout().isReference)
      return interpreter().raiseError("`fields` takes an immutable struct");
    llvm::SmallVector<Value> fields;
    Interpreter::spread(arguments[0], fields);
    return llvm::all_of(fields, [](const Value &each) { return static_cast<bool>(each); })
               ? tupleValue(fields)
               : interpreter().raise("UndefRefError");
  }
  case Builtin::GetField: return getField(arguments[0], arguments[1]);
  case Builtin::SetField: return setField(arguments[0], arguments[1], arguments[2]);
  case Builtin::FieldCount: return intValue(static_cast<int64_t>(arguments[0].type()->layout().fields.size()));
  case Builtin::IsDefined: return isDefined(arguments[0], arguments[1]);
  case Builtin::TypeAssert:
    return isSubtype(arguments[0].type(), arguments[1].asType())
               ? arguments[0]
               : interpreter().raiseTypeError("typeassert", arguments[1].asType(), arguments[0]);
  case Builtin::IfElse: return arguments[arguments[0].bits() ? 1 : 2];
  case Builtin::IsDevice: return boolValue(interpreter().side == Side::Device);
  case Builtin::Throw: return interpreter().raise(arguments[0]);
  case Builtin::ThrowCall: {
    if (interpreter().mode != Interpreter::Mode::Unrestricted)
      return interpreter().overstep();
    Value exception = interpreter().callBase("build_exception", arguments);
    return exception ? interpreter().raise(exception) : Value();
  }
  case Builtin::Refuse: return refuse(arguments);
  case Builtin::OtherKeywords: return otherKeywords(arguments[0], arguments[1]);
  case Builtin::CheckKeywords: return checkKeywords(arguments);
  case Builtin::MemoryPointer:
    return Value::ofBits(dataType(core.pointer, arguments[0].type()->parameters),
                         reinterpret_cast<uint64_t>(arguments[0].as<MemoryFields>().elements));
  case Builtin::MemoryLength: return intValue(arguments[0].as<MemoryFields>().length);
  default: return accessMemory(builtin, arguments);
  }
}

Value evaluateHeap(Builtin builtin, Values arguments) {
  switch (builtin) {
  case Builtin::NewMemory: {
    if (interpreter().isTooMuch(arguments[1].bits(), storedSize(arguments[0].asType())))
      return interpreter().overstep();
    Value memory = memoryValue(arguments[0].asType(), arguments[1].asInt());
    return memory ? memory : interpreter().raise("OutOfMemoryError");
  }
  case Builtin::CallCompiled: {
    TypeList types(llvm::map_range(arguments, [](const Value &each) { return each.type(); }));
    const Match &match = dispatch(types, Side::Host, false);
    if (match.method && !match.compiled && interpreter().jit != JitPolicy::Never &&
        interpreter().mode == Interpreter::Mode::Unrestricted)
      interpreter().backend->compile(match);
    return interpreter().call(arguments);
  }
  case Builtin::ObjectId: return uintValue(identityHash(arguments[0]));
  case Builtin::StringPointer:
    return Value::ofBits(typeOfLetter('P'), reinterpret_cast<uint64_t>(arguments[0].asString().data()));
  case Builtin::StringFrom:
    return stringValue(
        {arguments[0].as<const char *>(), static_cast<size_t>(std::max<int64_t>(0, arguments[1].asInt()))});
  case Builtin::Gensym: return symbolValue(Symbol::fresh(""));
  case Builtin::MakeExpr: return makeExpr(arguments[0].asSymbol(), arguments.subspan(1));
  case Builtin::Rethrow: return interpreter().rethrow(arguments.empty() ? nullptr : arguments.data());
  case Builtin::MethodHints: return methodHints(arguments[0], arguments[1]);
  default: return accessMemory(builtin, arguments);
  }
}

} // namespace krn
