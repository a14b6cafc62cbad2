// Generated code holds a value as a list of scalars, so it cannot take a very large one.
#pragma once

#include "infer/Abstract.h"

#include <llvm/ADT/STLExtras.h>

namespace krn {

inline constexpr size_t kMaxCompiledValueBytes = size_t{64} << 10;

/// Constants do not count, as they stay in memory.
inline bool isTooLargeToCompile(Abstract value) {
  return !value.isAny() && !value.isConstant() && llvm::any_of(membersOf(value.type()), [](const Type *type) {
    return !type->layout().isReference && type->layout().size > kMaxCompiledValueBytes;
  });
}

} // namespace krn
