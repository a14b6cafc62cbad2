#include "driver/Commands.h"

#include "driver/Analyzer.h"
#include "syntax/Parse.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/raw_ostream.h>

namespace krn {
namespace {

int fail(const Diagnostic &error) {
  report(error);
  return 1;
}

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

/// A file is replaced whole or not at all.
int write(const std::string &path, const std::string &contents) {
  llvm::Error error = llvm::writeToOutput(path, [&](llvm::raw_ostream &out) {
    out << contents;
    out.flush();
    return llvm::Error::success();
  });
  return error ? fail({DiagnosticKind::UnreadableFile, {}, "cannot write " + llvm::toString(std::move(error))}) : 0;
}

int emitTree(const CommandLine &line) {
  Diagnostics errors;
  const SourceFile *source = readSource(line.file, errors);
  ParsedFile parsed = source ? parse(*source) : ParsedFile{.errors = errors};
  std::string text;
  for (const Node *statement : parsed.statements)
    text += printTree(*statement) + "\n";
  report(parsed.errors);
  return parsed.errors.empty() ? write(line.output, text) : 1;
}

std::string listing(llvm::ArrayRef<KernelRequest> kernels, bool typed) {
  std::string text;
  std::set<const void *> listed;
  for (const KernelRequest &kernel : kernels)
    for (const Specialization *function : userFunctionsOf(*kernel.root))
      if (listed.insert(typed ? static_cast<const void *>(function) : function->code).second)
        text +=
            (typed ? toString(*function) : signatureText(*function->method) + "\n" + toString(*function->code)) + "\n";
  return text;
}

int compile(Session &session, const CommandLine &line) {
  std::vector<int> known = supportedCapabilities();
  auto spelling = [](int capability) { return "sm_" + std::to_string(capability); };
  auto capability = llvm::find_if(known, [&](int each) { return spelling(each) == line.architecture; });
  if (capability == known.end()) {
    report(Diagnostic(DiagnosticKind::Toolchain, {}, "unknown architecture " + ticked(line.architecture))
               .help("use one of " + llvm::join(llvm::map_range(known, spelling), ", ")));
    return 2;
  }
  if (line.emit == "ast")
    return emitTree(line);
  Analyzer analyzer(session, true);
  analyzer.findsLaunches = line.kernels.empty();
  analyzer.analyzeFile(line.file);
  for (const std::string &signature : line.kernels)
    if (!hasErrors(analyzer.diagnostics))
      analyzer.addKernel(signature);
  report(analyzer.diagnostics);
  if (hasErrors(analyzer.diagnostics))
    return 1;
  if (analyzer.kernels.empty())
    return fail(
        Diagnostic(DiagnosticKind::UnknownLaunch, {}, ticked(line.file) + " launches no kernel", Severity::Error)
            .help("name one, as in `--kernel 'f(CuDeviceVector{Float32}, Int)'`"));
  if (line.emit == "ir" || line.emit == "typed")
    return write(line.output, listing(analyzer.kernels, line.emit == "typed"));
  CompiledKernels compiled = compileToPtx(
      analyzer.kernels, {.capability = *capability, .stopAtLlvm = line.emit == "llvm", .standalone = true});
  if (!compiled.error.empty())
    return fail({DiagnosticKind::Toolchain, {}, compiled.error});
  if (compiled.staticSharedBytes > kMaxStaticShared)
    return fail(tooMuchShared(compiled.staticSharedBytes, {}));
  try {
    return write(line.output, line.emit == "cubin" ? assemble(compiled.image, *capability, false) : compiled.image.ptx);
  } catch (const DeviceError &error) {
    return fail({DiagnosticKind::Toolchain, {}, error.what()});
  }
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
  case CommandLine::Command::Compile: quit(compile(session, line));
  case CommandLine::Command::Check: quit(check(session, line));
  case CommandLine::Command::Repl: quit(runRepl(session));
  case CommandLine::Command::VersionInfo: break;
  }
  std::fputs(versionReport().c_str(), stdout);
  quit(0);
}

} // namespace krn
