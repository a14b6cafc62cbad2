#include "driver/Commands.h"
#include "driver/Stack.h"

#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TimeProfiler.h>

static void onInternalError(void *, const char *reason, bool) {
  std::fflush(stdout);
  std::fprintf(stderr, "krn: internal error: %s\nThis is a bug in krn.\n", reason);
  std::_Exit(3);
}

int main(int argc, char **argv) {
  krn::CommandLine line;
  if (int status = krn::parseCommandLine(argc, argv, line); status >= 0)
    return status;
  llvm::install_fatal_error_handler(onInternalError);
  if (std::getenv("KRN_TIME_TRACE"))
    llvm::timeTraceProfilerInitialize(0, "krn");
  krn::runOnLargeStack([&] { krn::runCommand(line); });
}
