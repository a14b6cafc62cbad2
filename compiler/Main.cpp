#include "driver/Commands.h"
#include "eval/Interpreter.h"

#include <boost/context/detail/fcontext.hpp>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TimeProfiler.h>
#include <sys/mman.h>

namespace {

/// Programs, and the compiler's own recursion over them, run on this stack. It is address space until touched.
constexpr size_t kStackBytes = size_t{1} << 30;
/// What a program may use of it. The rest is for compiling, which can start at any depth.
constexpr size_t kProgramBytes = size_t{128} << 20;

void onInternalError(void *, const char *reason, bool) {
  std::fflush(stdout);
  std::fprintf(stderr, "krn: internal error: %s\nThis is a bug in krn.\n", reason);
  std::_Exit(3);
}

} // namespace

int main(int argc, char **argv) {
  krn::CommandLine line;
  if (int status = krn::parseCommandLine(argc, argv, line); status >= 0)
    return status;
  llvm::install_fatal_error_handler(onInternalError);
  if (std::getenv("KRN_TIME_TRACE"))
    llvm::timeTraceProfilerInitialize(0, "krn");
  void *stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) {
    std::perror("krn: error: cannot reserve a stack");
    return 1;
  }
  char *top = static_cast<char *>(stack) + kStackBytes;
  krn::Interpreter::stackLimit = reinterpret_cast<uintptr_t>(top - kProgramBytes);
  namespace fibers = boost::context::detail;
  auto start = [](fibers::transfer_t from) { krn::runCommand(*static_cast<krn::CommandLine *>(from.data)); };
  fibers::jump_fcontext(fibers::make_fcontext(top, kStackBytes, start), &line);
}
