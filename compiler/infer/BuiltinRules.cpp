// What each builtin gives, and whether it can be compiled to instructions.
#include "infer/Inference.h"

#include "basic/Limits.h"
#include "ir/Subtype.h"

#include <llvm/ADT/STLExtras.h>

namespace krn {
namespace {

using Kind = CallCase::Kind;
using Arguments = llvm::ArrayRef<Abstract>;

struct Outcome {
  Kind kind;
  Abstract result;
};

Outcome native(Abstract result) { return {Kind::Native, result}; }
Outcome runtime(Abstract result) { return {Kind::Runtime, result}; }
Outcome known(const Value &value) { return {Kind::Folded, Abstract::of(value)}; }
Outcome invalid() { return {Kind::Invalid, {}}; }
bool anyUnknown(Arguments arguments) {
  return llvm::any_of(arguments, [](Abstract each) { return each.isAny(); });
}

Abstract declaredResult(Builtin builtin, Arguments arguments) {
  switch (char letter = infoOf(builtin).result) {
  case '=': return arguments[0].widened();
  case 't': return arguments[0].asType() ? Abstract(arguments[0].asType()) : Abstract::any();
  default: return Abstract(typeOfLetter(letter));
  }
}

Abstract elementOf(Abstract pointer) { return pointer.isAny() ? pointer : Abstract(pointer.type()->parameters[0]); }

/// Whether `===` on two values of the type is a comparison of their bits and addresses.
bool comparesInline(const Type *type) {
  if (type == core.string || type == core.any)
    return false;
  return type->isMutable() ||
         llvm::all_of(type->layout().fields, [](const Layout::Field &field) { return comparesInline(field.stored); });
}

bool mayBeUnset(const Type *type, size_t index) {
  return type->name->fewestInitialized && index >= *type->name->fewestInitialized &&
         !type->layout().fields[index].stored->isBits();
}

Outcome inferIdentical(Abstract left, Abstract right) {
  if (left.isAny() || right.isAny())
    return {(left.isAny() ? right : left).type()->isSingleton() ? Kind::Native : Kind::Runtime, Abstract(core.boolean)};
  if (left.type() != right.type() || (left.isConstant() && right.isConstant()))
    return known(boolValue(left == right));
  return {comparesInline(left.type()) ? Kind::Native : Kind::Runtime, Abstract(core.boolean)};
}

Outcome inferNew(const Type *type, Arguments fields) {
  if (!type)
    return runtime(Abstract::any());
  if (!type->isConcrete || type->name->kind != TypeName::Kind::Struct || fields.size() > type->layout().fields.size() ||
      type->layout().size > kMaxValueBytes)
    return invalid();
  for (auto [field, slot] : llvm::zip(fields, type->layout().fields)) {
    if (field.isAny() && slot.declared != core.any)
      return runtime(Abstract(type));
    if (!isSubtype(field.type(), slot.declared))
      return invalid();
  }
  return native(Abstract::ofFields(type, fields));
}

Outcome inferConstruction(Builtin builtin, Arguments arguments) {
  if (anyUnknown(arguments))
    return runtime(Abstract::any());
  Arguments fields = builtin == Builtin::Tuple ? arguments : arguments.drop_front();
  TypeList types = typesOf(fields);
  return inferNew(builtin == Builtin::Tuple ? tupleType(types)
                  : builtin == Builtin::NamedTuple
                      ? dataType(core.namedTuple, {arguments[0].type()->parameters[0], tupleType(types)})
                      : dataType(arguments[0].asType()->unwrapped()->name, types),
                  fields);
}

Outcome inferGetField(Abstract object, Abstract key) {
  const Type *type = object.type();
  if (object.isAny() || type == core.module || object.asType())
    return runtime(Abstract::any());
  const Layout &layout = type->layout();
  if (key.isConstant()) {
    std::optional<size_t> index = fieldIndex(type, key.constant());
    return !index ? invalid() : Outcome{mayBeUnset(type, *index) ? Kind::Runtime : Kind::Native, object.field(*index)};
  }
  Abstract result;
  bool simple =
      !type->isMutable() && !type->name->fewestInitialized && (key.type() == core.int64 || key.type() == core.int32);
  for (auto [index, field] : llvm::enumerate(layout.fields)) {
    result = join(result, object.field(index));
    simple &= field.stored != core.any;
  }
  return {simple && !result.isAny() ? Kind::Native : Kind::Runtime, result};
}

Outcome inferSetField(Abstract object, Abstract key, Abstract value) {
  if (object.isAny() || !key.isConstant())
    return runtime(value);
  const Type *type = object.type();
  std::optional<size_t> index = fieldIndex(type, key.constant());
  if (!type->isMutable() || !index ||
      (*index < type->name->constantFields.size() && type->name->constantFields[*index]))
    return invalid();
  if (isSubtype(value.type(), type->layout().fields[*index].declared))
    return native(value);
  return value.isAny() ? runtime(value) : invalid();
}

Outcome inferIsDefined(Abstract object, Abstract key) {
  if (object.isAny() || object.type() == core.module || !key.isConstant())
    return runtime(Abstract(core.boolean));
  std::optional<size_t> index = fieldIndex(object.type(), key.constant());
  return index && mayBeUnset(object.type(), *index) ? runtime(Abstract(core.boolean))
                                                    : known(boolValue(index.has_value()));
}

Outcome inferFields(Abstract object) {
  if (object.isAny() || object.type()->layout().isReference)
    return runtime(Abstract::any());
  Abstracts fields;
  for (auto [index, field] : llvm::enumerate(object.type()->layout().fields)) {
    if (field.stored == core.any || mayBeUnset(object.type(), index))
      return runtime(Abstract::any());
    fields.push_back(object.field(index));
  }
  return native(Abstract::ofFields(tupleType(typesOf(fields)), fields));
}

Outcome inferOtherKeywords(Abstract keywords, Abstract listed) {
  if (keywords.isAny())
    return runtime(keywords);
  const Value &taken = listed.type()->parameters[0]->literal;
  std::vector<Symbol> names;
  Abstracts fields;
  for (auto [index, name] : llvm::enumerate(keywords.type()->layout().names)) {
    bool isTaken = false;
    for (size_t each = 0; each < taken.type()->parameters.size(); ++each)
      isTaken |= taken.field(each).bits() == name.id();
    if (isTaken)
      continue;
    names.push_back(name);
    fields.push_back(keywords.field(index));
    if (keywords.type()->layout().fields[index].stored == core.any)
      return runtime(Abstract::any());
  }
  return native(Abstract::ofFields(namedTupleType(names, typesOf(fields)), fields));
}

Outcome inferTypeTest(Builtin builtin, Abstract value, const Type *type) {
  if (!type)
    return runtime(builtin == Builtin::Isa ? Abstract(core.boolean) : value);
  if (value.isAny() && type != core.any)
    return builtin == Builtin::Isa ? Outcome{type->isConcrete ? Kind::Native : Kind::Runtime, Abstract(core.boolean)}
                                   : runtime(Abstract(type));
  bool holds = isSubtype(value.type(), type);
  return builtin == Builtin::Isa ? known(boolValue(holds)) : holds ? native(value) : invalid();
}

Outcome inferAccess(Builtin builtin, Arguments arguments, Side side) {
  Abstract result = builtin == Builtin::Load ? elementOf(arguments[0]) : Abstract(core.nothing);
  if (arguments[0].isAny() || arguments[builtin == Builtin::Load ? 1 : 2].isAny())
    return runtime(result);
  if ((arguments[0].type()->name == core.devicePointer && side == Side::Host) ||
      arguments[0].type()->parameters[0]->is(TypeKind::Literal))
    return invalid();
  if (builtin == Builtin::Load || isSubtype(arguments[1].type(), arguments[0].type()->parameters[0]))
    return native(result);
  return arguments[1].isAny() ? runtime(result) : invalid();
}

Outcome inferObject(Builtin builtin, Arguments arguments, Side side) {
  switch (builtin) {
  case Builtin::TypeOf:
    return arguments[0].isAny() ? runtime(arguments[0]) : known(typeValue(visibleType(arguments[0].type())));
  case Builtin::Isa:
  case Builtin::TypeAssert: return inferTypeTest(builtin, arguments[0], arguments[1].asType());
  case Builtin::Identical: return inferIdentical(arguments[0], arguments[1]);
  case Builtin::Tuple:
  case Builtin::NamedTuple:
  case Builtin::NewClosure: return inferConstruction(builtin, arguments);
  case Builtin::New: return inferNew(arguments[0].asType(), arguments.drop_front());
  case Builtin::Fields: return inferFields(arguments[0]);
  case Builtin::GetField: return inferGetField(arguments[0], arguments[1]);
  case Builtin::SetField: return inferSetField(arguments[0], arguments[1], arguments[2]);
  case Builtin::FieldCount:
    return arguments[0].isAny() ? runtime(Abstract(core.int64))
                                : known(intValue(static_cast<int64_t>(arguments[0].type()->layout().fields.size())));
  case Builtin::IsDefined: return inferIsDefined(arguments[0], arguments[1]);
  case Builtin::IfElse:
    if (arguments[0].isConstant())
      return native(arguments[arguments[0].constant().bits() ? 1 : 2]);
    return {anyUnknown(arguments) ? Kind::Runtime : Kind::Native, join(arguments[1], arguments[2])};
  case Builtin::Opaque: return {side == Side::Host ? Kind::Native : Kind::Runtime, arguments[0].widened()};
  case Builtin::IsDevice: return known(boolValue(side == Side::Device));
  case Builtin::Throw:
  case Builtin::ThrowCall: return {side == Side::Device ? Kind::Native : Kind::Runtime, {}};
  case Builtin::OtherKeywords: return inferOtherKeywords(arguments[0], arguments[1]);
  case Builtin::CheckKeywords: {
    Abstract others = inferOtherKeywords(arguments[0], arguments[1]).result;
    return others.isAny()                          ? runtime(Abstract(core.nothing))
           : others.type() == core.emptyNamedTuple ? known(nothingValue())
                                                   : invalid();
  }
  case Builtin::Load:
  case Builtin::Store: return inferAccess(builtin, arguments, side);
  case Builtin::MemoryPointer:
    return arguments[0].isAny() ? runtime(arguments[0])
                                : native(Abstract(dataType(core.pointer, arguments[0].type()->parameters)));
  case Builtin::MemoryLength: return {arguments[0].isAny() ? Kind::Runtime : Kind::Native, Abstract(core.int64)};
  default: return invalid();
  }
}

Outcome inferBits(Builtin builtin, Arguments arguments) {
  if (builtin != Builtin::Libm && builtin != Builtin::Approximate)
    return {anyUnknown(arguments) ? Kind::Runtime : Kind::Native, declaredResult(builtin, arguments)};
  bool compiles = arguments[0].isConstant() && !anyUnknown(arguments) &&
                  arguments[1].type() == arguments.back().type() && arguments[1].type() != core.float16 &&
                  arguments.size() <= 3;
  return {compiles ? Kind::Native : Kind::Runtime, arguments[1].widened()};
}

Outcome inferRuntimeCall(Builtin builtin, Arguments arguments) {
  auto typeAt = [&](size_t index, auto make) {
    return runtime(arguments[index].asType() ? Abstract(make(arguments[index].asType())) : Abstract::any());
  };
  switch (builtin) {
  case Builtin::ParseFloat: return typeAt(0, [](const Type *type) { return unionType({type, core.nothing}); });
  case Builtin::NewMemory: return typeAt(0, [](const Type *type) { return dataType(core.memory, {type}); });
  case Builtin::Foreign: return typeAt(1, [](const Type *type) { return type; });
  case Builtin::Arguments:
    return runtime(Abstract(dataType(Module::base().lookup(KRN_SYMBOL("Array")).asType()->unwrapped()->name,
                                     {core.string, literalType(intValue(1))})));
  default: return runtime(declaredResult(builtin, arguments));
  }
}

} // namespace

Value Inference::evaluate(Arguments arguments, Side side) {
  llvm::SmallVector<Value, 4> values;
  for (Abstract argument : arguments)
    values.push_back(argument.constant());
  Dependencies used;
  Value result = folder(values, nullptr, side, used);
  for (const Binding *binding : used.bindings)
    depend(binding);
  return result;
}

void Inference::inferBuiltin(CallCase &call, Side side) {
  Builtin builtin = call.builtin;
  Arguments arguments = Arguments(call.arguments).drop_front();
  BuiltinClass kind = infoOf(builtin).kind;
  Outcome outcome = invalid();
  bool valid = acceptsArguments(builtin, typesOf(arguments)) && (kind != BuiltinClass::Device || side == Side::Device);
  bool pure = kind == BuiltinClass::Bits || kind == BuiltinClass::Object || kind == BuiltinClass::Types ||
              kind == BuiltinClass::Text;
  bool constant = valid && pure && llvm::all_of(arguments, [](Abstract each) { return each.isFoldable(); });
  if (Value value = constant ? evaluate(call.arguments, side) : Value())
    outcome = known(value);
  else if (valid && kind == BuiltinClass::Query)
    return inferQuery(call, side);
  else if (valid && kind == BuiltinClass::Device)
    return inferDeviceBuiltin(call);
  else if (valid && kind == BuiltinClass::Bits)
    outcome = inferBits(builtin, arguments);
  else if (valid && kind == BuiltinClass::Object)
    outcome = inferObject(builtin, arguments, side);
  else if (valid && !constant)
    outcome = inferRuntimeCall(builtin, arguments);
  call.kind = outcome.kind;
  call.result = outcome.result;
}

void Inference::inferQuery(CallCase &call, Side side) {
  Arguments arguments = Arguments(call.arguments).drop_front();
  call.kind = Kind::Runtime;
  call.result = declaredResult(call.builtin, arguments);
  if (anyUnknown(arguments))
    return;
  call.kind = Kind::Folded;
  if (call.builtin == Builtin::Applicable) {
    const Match &match = dispatch(typesOf(arguments), side, false);
    depend(match);
    call.result = Abstract::of(boolValue(match.method || arguments[0].type()->name->builtin != Builtin::None));
    return;
  }
  TypeList types{arguments[0].type()};
  const Type *tuple = arguments[1].asType();
  llvm::append_range(types, tuple->parameters);
  bool answerable = isTuple(tuple) && !types.back()->is(TypeKind::Vararg);
  const Type *result =
      answerable ? resultOf(types, call.builtin == Builtin::DeviceReturnType ? Side::Device : side).type() : core.any;
  call.result = Abstract::of(typeValue(visibleType(result)));
}

void Inference::inferDeviceBuiltin(CallCase &call) {
  Arguments arguments = Arguments(call.arguments).drop_front();
  std::string_view letters = infoOf(call.builtin).parameters;
  bool valid = !anyUnknown(arguments) && (!letters.starts_with('Y') || arguments[0].isConstant());
  call.result = declaredResult(call.builtin, arguments);
  auto shared = [](const Type *element) {
    return Abstract(dataType(core.devicePointer, {element, literalType(intValue(3))}));
  };
  switch (valid ? call.builtin : Builtin::None) {
  case Builtin::StaticShared:
    valid = arguments[1].isConstant() && arguments[1].constant().asInt() >= 0 && arguments[0].asType()->isBits();
    call.result = shared(arguments[0].asType());
    break;
  case Builtin::DynamicShared: call.result = shared(core.uint8); break;
  case Builtin::Atomic:
  case Builtin::AtomicCas: call.result = arguments[2].widened(); break;
  case Builtin::AtomicLoad:
  case Builtin::LoadConstant:
    call.result = elementOf(arguments[0]);
    valid = call.result.type()->isBits();
    break;
  case Builtin::Mma: call.result = arguments[2].widened(); break;
  case Builtin::Printf:
    valid = arguments[0].isConstant() && llvm::all_of(arguments.drop_front(), [](Abstract each) {
              return each.type()->isPrimitive() || each.type() == core.string;
            });
    break;
  case Builtin::LaunchChild: {
    TypeList types{arguments[0].type()};
    llvm::append_range(types, arguments[1].type()->parameters);
    const Match &match = dispatch(types, Side::Device, false);
    depend(match);
    if (!match.method) {
      call.arguments = Abstracts(llvm::map_range(types, [](const Type *type) { return Abstract(type); }));
      call.kind = Kind::NoMethod;
      call.result = {};
      return;
    }
    valid = !isRunaway(*match.method, arguments);
    call.callee = valid ? &infer(match) : nullptr;
    break;
  }
  default: break;
  }
  call.kind = valid ? Kind::Native : Kind::Invalid;
  call.result = valid ? call.result : Abstract();
}

} // namespace krn
