// The table of builtins.
#pragma once

#include <cstdint>
#include <llvm/ADT/ArrayRef.h>
#include <string_view>

namespace krn {

struct Type;
class Value;

enum class Builtin : uint8_t {
  None,
#define KRN_BUILTIN(identifier, name, kind, parameters, result) identifier,
#include "ir/Builtins.def"
};

enum class BuiltinClass : uint8_t {
  Bits,   ///< Arithmetic: pure, and an instruction or two on every target.
  Object, ///< Has its own rule in inference and its own code on every target.
  Types,  ///< Pure. Folded if its arguments are constant, and otherwise for the host alone.
  Query,  ///< Answered by inference where the types are known.
  Text,   ///< As `Types`.
  Heap,   ///< A call into the runtime that touches only the program's own objects.
  System, ///< A call that reaches outside the program.
  Driver, ///< The host's side of the device.
  Device, ///< For kernels alone.
};

/// Parameters and results are spelt with letters:
///   A anything   B Bool     C Char    F Float64   I Int      N Nothing   S String   U UInt64   Y Symbol
///   b UInt8      i Int32    u UInt32  m Module    M Memory   R Resource  P Ptr{UInt8}   p Ptr{Nothing}
///   w primitive  g float    q pointer 2, 3 tuples of Int     T a type    W a primitive type    G a float type
///   = the type of the first argument   t the type that the first argument is
///   * any number more                  ! never returns       ? has a rule of its own
struct BuiltinInfo {
  std::string_view name;
  BuiltinClass kind;
  std::string_view parameters;
  char result;
};

const BuiltinInfo &infoOf(Builtin builtin);
/// The function object.
Value builtinValue(Builtin builtin);
/// Whether the builtin takes arguments of these types. `Any` stands for an unknown type, and passes.
bool acceptsArguments(Builtin builtin, llvm::ArrayRef<const Type *> types);
/// The type that a letter other than `=`, `t` and `?` spells.
const Type *typeOfLetter(char letter);

} // namespace krn
