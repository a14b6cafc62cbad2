#include "driver/Stack.h"

#include "eval/Interpreter.h"

#include <boost/context/detail/fcontext.hpp>
#include <llvm/Support/Compiler.h>
#include <sys/mman.h>

#if LLVM_ADDRESS_SANITIZER_BUILD
// Much is kept until the process ends. Fibers cannot share one fake stack, and LLVM's libraries, which are not
// instrumented, do not undo the marks that its headers make.
extern "C" const char *__asan_default_options() {
  return "detect_leaks=0:detect_stack_use_after_return=0:allow_user_poisoning=0:detect_container_overflow=0:"
         "allocator_may_return_null=1";
}
#endif

namespace krn {

void runOnLargeStack(llvm::function_ref<void()> action) {
  // It is address space until touched. What a program may not use is for compiling, which can start at any depth.
  constexpr size_t kStackBytes = size_t{1} << 30, kProgramBytes = size_t{128} << 20;
  void *stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) {
    std::perror("krn: error: cannot reserve a stack");
    std::_Exit(1);
  }
  char *top = static_cast<char *>(stack) + kStackBytes;
  Interpreter::stackLimit = reinterpret_cast<uintptr_t>(top - kProgramBytes);
  namespace fibers = boost::context::detail;
  auto start = [](fibers::transfer_t from) {
#if LLVM_ADDRESS_SANITIZER_BUILD
    __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
#endif
    (*static_cast<decltype(action) *>(from.data))();
  };
#if LLVM_ADDRESS_SANITIZER_BUILD
  __sanitizer_start_switch_fiber(nullptr, stack, kStackBytes);
#endif
  fibers::jump_fcontext(fibers::make_fcontext(top, kStackBytes, start), &action);
  std::abort();
}

} // namespace krn
