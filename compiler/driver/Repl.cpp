// The prompt: reads statements, runs them and shows their values. An error loses nothing.
#include "driver/Commands.h"
#include "driver/LineReader.h"
#include "driver/Session.h"
#include "syntax/Parse.h"

#include <llvm/ADT/StringExtras.h>

namespace krn {
namespace {

/// The module, or the value, that dotted names such as `CUDA` and `p.x` stand for.
Value valueOfPath(llvm::StringRef path) {
  Value value = Module::main().value();
  for (llvm::StringRef part : llvm::split(path, '.')) {
    std::optional<size_t> index =
        value && value.type() != core.module ? fieldIndex(value.type(), symbolValue(Symbol(part))) : std::nullopt;
    value = index                         ? value.field(*index)
            : value.type() == core.module ? Module::fromValue(value).lookup(Symbol(part))
                                          : Value();
  }
  return value;
}

std::vector<std::string> completions(std::string_view word) {
  size_t dot = word.rfind('.');
  std::vector<std::string_view> names;
  if (dot == std::string_view::npos) {
    names = Module::main().visibleNames();
    names.insert(names.end(), {"function", "struct", "return", "using", "@cuda", "@inbounds"});
  } else if (Value owner = valueOfPath(word.substr(0, dot)); owner.type() == core.module) {
    names = Module::fromValue(owner).visibleNames(true);
  } else if (owner) {
    for (Symbol field : owner.type()->layout().names)
      names.push_back(field.text());
  }
  std::vector<std::string> matches;
  for (std::string_view name : names)
    if (name.starts_with(word.substr(dot + 1)) && !name.starts_with('#'))
      matches.push_back(std::string(word.substr(0, dot + 1)) + std::string(name));
  return matches;
}

/// Gives false after reporting an error.
bool showHelp(Session &session, llvm::StringRef path) {
  auto [outer, name] =
      path.contains('.') && path.size() > 1 ? path.rsplit('.') : std::pair(llvm::StringRef("Main"), path);
  Value owner = valueOfPath(outer);
  const Binding *binding =
      owner.type() == core.module ? Module::fromValue(owner).binding(Symbol(name)).resolve() : nullptr;
  if (!binding || !binding->value) {
    report(Diagnostic(DiagnosticKind::UndefinedName, {}, ticked(path) + " is not defined")
               .help(suggestionFor(Symbol(name), Module::main())));
    return false;
  }
  std::string text = binding->owner->isLibrary()
                         ? LibraryLoader::instance->documentation(*binding->owner, binding->name)
                         : session.topLevel->documentation(*binding);
  if (text.empty()) {
    text = ticked(path) + " has no docstring. It is a " + ticked(toString(visibleType(binding->value.type()))) + ".";
    for (const Method *method : tablesFor(binding->value.type())[0]->methods)
      text += "\n  " + signatureText(*method);
  }
  std::printf("%s\n", llvm::StringRef(text).rtrim().str().c_str());
  return true;
}

/// Gives false after reporting an error.
bool evaluateInput(Session &session, const SourceFile &source, bool quiet) {
  Interpreter &interpreter = session.interpreter;
  Value result = session.topLevel->evaluateSource(source, Module::main());
  // A fault belongs to the input that launched the kernel.
  if (result && session.launcher.finish()) {
    interpreter.setGlobal(Module::main().binding(KRN_SYMBOL("ans")), result, nullptr, false);
    if (result.type() == core.nothing || quiet || interpreter.callBase("display", {&result, 1}))
      return true;
  }
  report(interpreter.describePending());
  return false;
}

} // namespace

int runRepl(Session &session) {
  session.interpreter.interactive = true;
  LineReader reader(completions);
  struct sigaction onInterrupt{};
  onInterrupt.sa_handler = [](int) {
    Interpreter::interrupted = 1;
    interruptCpuDevice();
  };
  sigaction(SIGINT, &onInterrupt, nullptr);
  if (reader.isTerminal())
    std::printf("krn " KRN_VERSION ". `?name` explains a name, and Ctrl-D leaves.\n");
  bool failed = false;
  std::string input;
  for (size_t count = 1;;) {
    std::fflush(stdout);
    std::optional<std::string> line = reader.read(input.empty() ? "krn> " : "     ");
    if (Interpreter::interrupted) {
      Interpreter::interrupted = 0;
      input.clear();
      continue;
    }
    if (!line && input.empty())
      break;
    input += line.value_or("") + "\n";
    llvm::StringRef trimmed = llvm::StringRef(input).trim();
    if (trimmed.consume_front("?")) {
      failed |= !trimmed.empty() && !showHelp(session, trimmed.trim());
    } else if (!trimmed.empty()) {
      const SourceFile &source = addSource("REPL[" + std::to_string(count) + "]", input);
      ParsedFile parsed = parse(source);
      if (line && parsed.incomplete)
        continue;
      failed |= !evaluateInput(session, source, parsed.endsInSemicolon);
      ++count;
    }
    reader.remember(llvm::StringRef(input).rtrim().str());
    input.clear();
  }
  // A pipe is a script, whose caller needs to know that something went wrong.
  return session.conclude(nothingValue()) || (failed && !reader.isTerminal());
}

} // namespace krn
