// Messages about the user's program, and how they are shown.
#pragma once

#include "basic/Source.h"

#include <span>
#include <string>
#include <vector>

namespace krn {

enum class DiagnosticKind : uint8_t {
#define KRN_DIAGNOSTIC(identifier, name, severity) identifier,
#include "basic/DiagnosticKinds.def"
};

enum class Severity : uint8_t { Warning, Error };

struct Diagnostic {
  struct Note {
    Location location;
    std::string text;
  };

  Diagnostic(DiagnosticKind kind, Location location, std::string message);
  Diagnostic(DiagnosticKind kind, Location location, std::string message, Severity severity)
      : kind(kind), severity(severity), location(location), message(std::move(message)) {}

  Diagnostic &note(Location where, std::string text) {
    notes.push_back({where, std::move(text)});
    return *this;
  }
  Diagnostic &help(std::string text) {
    fix = std::move(text);
    return *this;
  }

  DiagnosticKind kind;
  Severity severity;
  Location location;
  std::string message;
  std::vector<Note> notes;
  std::string fix;
};

using Diagnostics = std::vector<Diagnostic>;

enum class DiagnosticFormat : uint8_t { Text, Json };

std::string_view nameOf(DiagnosticKind kind);
bool hasErrors(const Diagnostics &diagnostics);
std::string render(const Diagnostic &diagnostic, bool colour = false);

/// Chooses how `report` writes.
void setDiagnosticFormat(DiagnosticFormat format);
/// Writes to standard error, after any program output that is still buffered.
void report(const Diagnostic &diagnostic);
/// Without the errors that follow from another, or repeat its cause. The places of those become notes.
Diagnostics oneForEachCause(const Diagnostics &diagnostics);
/// Writes one for each cause.
void report(const Diagnostics &diagnostics);

/// The candidate that `name` is most likely a misspelling of, or an empty string.
std::string_view closestName(std::string_view name, std::span<const std::string_view> candidates);

/// `text` between backticks.
inline std::string ticked(std::string_view text) { return "`" + std::string(text) + "`"; }

} // namespace krn
