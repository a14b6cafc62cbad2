// Guesses at what a syntax error comes from.
#include "syntax/Parser.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Regex.h>

namespace krn {

void Parser::explain(Diagnostic &error) const {
  if (error.kind == DiagnosticKind::LimitExceeded)
    return;
  if (longString) {
    error = Diagnostic(DiagnosticKind::Syntax, longString, "this string is not closed on its line")
                .note(error.location, "so the text here is read as code")
                .help("add the closing `\"`");
    return;
  }
  // Habits from C and Python.
  constexpr std::pair<const char *, const char *> kHabits[] = {
      {"<<<", "launch a kernel with `@cuda threads=… blocks=… kernel(…)`"},
      {"\\*\\*", "a power is written `x^y`"},
      {"^[ \t]*elif[ \t(]", "write `elseif`"},
      {"^[ \t]*(def|void|__global__|__device__)[ \t]", "define a function with `function name(…) … end`"},
      {"^[ \t]*(//|/\\*)|;[ \t]*//", "a comment starts with `#`"},
      {"\\+\\+|--", "write `i += 1` or `i -= 1`"},
      {"[ \t](and|or|not)[ \t]", "write `&&`, `||` and `!`"},
      {"^[ \t]*(int|float|double|unsigned|auto)[ \t]", "a variable needs no declaration: assign to it"},
      {"\\)[ \t]*\\{[ \t]*$|^[ \t]*\\}", "a block has no braces, and closes with `end`"},
      {"^[ \t]*(if|for|while|else).*:[ \t]*$", "a block needs no `:`, and closes with `end`"}};
  llvm::StringRef line = llvm::StringRef(positionOf(error.location).lineText).take_front(400).split('#').first;
  for (auto [pattern, help] : kHabits)
    if (llvm::Regex(pattern).match(line)) {
      error.help(help);
      return;
    }
}

} // namespace krn
