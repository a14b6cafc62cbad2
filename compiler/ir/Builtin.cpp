#include "ir/Builtin.h"

#include "ir/Type.h"

#include <array>

namespace krn {
namespace {

constexpr BuiltinInfo kBuiltins[] = {
    {},
#define KRN_BUILTIN(identifier, name, kind, parameters, result) {name, BuiltinClass::kind, parameters, result},
#include "ir/Builtins.def"
};

bool matches(char letter, const Type *type, const Type *first) {
  const Type *described = describedType(type);
  switch (letter) {
  case 'A': return true;
  case '=': return type == first || first == core.any;
  case 'w': return type->isPrimitive();
  case 'g': return isFloat(type);
  case 'q': return isPointer(type);
  case 'M': return type->name == core.memory;
  case 'T': return described != nullptr;
  case 'W': return described && described->isConcrete && described->isPrimitive();
  case 'G': return described && isFloat(described);
  default: return type == typeOfLetter(letter);
  }
}

} // namespace

const BuiltinInfo &infoOf(Builtin builtin) { return kBuiltins[static_cast<size_t>(builtin)]; }

const Type *typeOfLetter(char letter) {
  static const Type *const kBytePointer = dataType(core.pointer, {core.uint8});
  static const Type *const kVoidPointer = dataType(core.pointer, {core.nothing});
  static const Type *const kPair = tupleType({core.int64, core.int64});
  static const Type *const kTriple = tupleType({core.int64, core.int64, core.int64});
  switch (letter) {
  case 'B': return core.boolean;
  case 'C': return core.character;
  case 'F': return core.float64;
  case 'I': return core.int64;
  case 'N': return core.nothing;
  case 'S': return core.string;
  case 'U': return core.uint64;
  case 'Y': return core.symbol;
  case 'b': return core.uint8;
  case 'i': return core.int32;
  case 'u': return core.uint32;
  case 'm': return core.module;
  case 'R': return core.resource;
  case 'P': return kBytePointer;
  case 'p': return kVoidPointer;
  case '2': return kPair;
  case '3': return kTriple;
  case '!': return core.bottom;
  default: return core.any;
  }
}

bool acceptsArguments(Builtin builtin, Types types) {
  std::string_view letters = infoOf(builtin).parameters;
  bool variadic = letters.ends_with('*');
  letters.remove_suffix(variadic);
  if (variadic ? types.size() < letters.size() : types.size() != letters.size())
    return false;
  for (size_t index = 0; index < letters.size(); ++index)
    if (types[index] != core.any && !matches(letters[index], types[index], types[0]))
      return false;
  if (builtin == Builtin::Bitcast && types[0] != core.any && types[1] != core.any) {
    const Type *target = describedType(types[0]);
    return target->isBits() && types[1]->isBits() && target->layout().size == types[1]->layout().size;
  }
  if (builtin == Builtin::NamedTuple && types[0] != core.any) {
    const Type *names = types[0]->name == core.val ? types[0]->parameters[0] : core.any;
    return names->is(TypeKind::Literal) && names->literal.type() == tupleType(TypeList(types.size() - 1, core.symbol));
  }
  if (builtin == Builtin::NewClosure && types[0] != core.any) {
    const TypeName *closure = describedType(types[0])->unwrapped()->name;
    return closure && Types(closure->fieldTypes) == Types(closure->variables) &&
           closure->variables.size() + 1 == types.size() && closure->kind == TypeName::Kind::Struct;
  }
  return true;
}

} // namespace krn
