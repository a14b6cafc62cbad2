#include "driver/Commands.h"

#include "driver/Analyzer.h"

namespace krn {
namespace {

int run(Session &session, const CommandLine &line) {
  Interpreter &interpreter = session.interpreter;
  Module &main = Module::main();
  Value result = line.code.empty() ? session.topLevel->include(line.file, main) : nothingValue();
  for (const std::string &code : line.code)
    result = result ? session.topLevel->evaluateSource(addSource("-e", code), main) : result;
  if (!result || !main.lookup(KRN_SYMBOL("#main")))
    return session.conclude(result);
  result = interpreter.call(std::array{main.lookup(KRN_SYMBOL("main")), main.lookup(KRN_SYMBOL("ARGS"))});
  int status = session.conclude(result);
  return status == 0 && isSigned(result.type()) ? static_cast<int>(result.bits()) : status;
}

int check(Session &session, const CommandLine &line) {
  Analyzer analyzer(session, false);
  analyzer.analyzeFile(line.file);
  report(analyzer.diagnostics);
  return hasErrors(analyzer.diagnostics);
}

} // namespace

void runCommand(const CommandLine &line) {
  setDiagnosticFormat(line.format == "json" ? DiagnosticFormat::Json : DiagnosticFormat::Text);
  boundsPolicy = line.sanitize || line.checkBounds == "yes" ? BoundsPolicy::Always
                 : line.checkBounds == "no"                 ? BoundsPolicy::Never
                                                            : BoundsPolicy::AsWritten;
  Session session({line.sanitize || line.device == "cpu" ? DeviceChoice::Cpu
                   : line.device == "gpu"                ? DeviceChoice::Gpu
                                                         : DeviceChoice::Auto,
                   line.sanitize, !line.general});
  session.interpreter.programFile = line.file;
  session.interpreter.arguments = line.arguments;
  switch (line.command) {
  case CommandLine::Command::Run: quit(run(session, line));
  case CommandLine::Command::Compile: quit(runCompile(session, line));
  case CommandLine::Command::Check: quit(check(session, line));
  case CommandLine::Command::Repl: quit(runRepl(session));
  case CommandLine::Command::VersionInfo: break;
  }
  std::fputs(versionReport().c_str(), stdout);
  quit(0);
}

} // namespace krn
