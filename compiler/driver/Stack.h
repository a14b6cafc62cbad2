// The stack that programs, and the compiler's own recursion over them, run on.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

namespace krn {

/// `action` must end the process.
[[noreturn]] void runOnLargeStack(llvm::function_ref<void()> action);

} // namespace krn
