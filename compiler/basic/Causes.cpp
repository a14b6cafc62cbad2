// Telling which diagnostics share a cause.
#include "basic/Diagnostics.h"

#include <llvm/ADT/STLExtras.h>
#include <map>
#include <set>

namespace krn {
namespace {

using Kind = DiagnosticKind;

/// Equal for diagnostics that one change would cure. Empty for one that stands alone.
std::string causeOf(const Diagnostic &diagnostic) {
  switch (diagnostic.kind) {
  case Kind::UndefinedName:
  case Kind::NoField:
  case Kind::DeviceGlobal:
  case Kind::DeviceHostConstant: return diagnostic.message;
  // One call of a kernel without `@cuda`, or one index, shows wherever that call leads.
  case Kind::DeviceOnly:
  case Kind::InvalidIndex:
    return (diagnostic.kind == Kind::DeviceOnly ? "call " : diagnostic.message) +
           std::to_string(diagnostic.notes.empty()
                              ? diagnostic.location.offset - positionOf(diagnostic.location).byteInLine
                              : diagnostic.notes.back().location.offset);
  default: return "";
  }
}

/// Whether it is about the text that goes into output which a kernel cannot do anyway.
bool feedsOutput(const Diagnostic &diagnostic, const std::map<uint32_t, uint32_t> &hostCalls) {
  auto after = hostCalls.upper_bound(diagnostic.location.offset);
  bool isWithin = after != hostCalls.begin() && diagnostic.location.end() <= std::prev(after)->second;
  return isWithin && (diagnostic.kind == Kind::DeviceString || diagnostic.kind == Kind::DeviceAllocation ||
                      diagnostic.kind == Kind::DeviceGlobal || diagnostic.kind == Kind::DeviceHostConstant);
}

} // namespace

Diagnostics oneForEachCause(const Diagnostics &diagnostics) {
  constexpr size_t kMaxNotes = 30;
  std::map<uint32_t, uint32_t> hostCalls;
  for (const Diagnostic &each : diagnostics)
    if (each.kind == Kind::DeviceHostCall)
      hostCalls[each.location.offset] = each.location.end();
  Diagnostics result;
  std::map<std::pair<uint64_t, int>, size_t> byPlace;
  std::map<std::pair<std::string, Severity>, size_t> byCause;
  for (const Diagnostic &each : diagnostics) {
    if (feedsOutput(each, hostCalls))
      continue;
    int sort = each.severity == Severity::Error ? -1 : static_cast<int>(each.kind);
    auto [place, isNewPlace] = byPlace.try_emplace({each.location.packed(), sort}, result.size());
    if (each.location && !isNewPlace) {
      Diagnostic &first = result[place->second];
      if (each.kind == Kind::KernelArgument && each.message != first.message &&
          llvm::none_of(first.notes, [&](const Diagnostic::Note &note) { return note.text == each.message; }))
        first.note({}, each.message);
      continue;
    }
    std::string cause = causeOf(each);
    auto [known, isNewCause] = byCause.try_emplace({cause, each.severity}, result.size());
    if (cause.empty() || isNewCause || !each.location) {
      result.push_back(each);
      continue;
    }
    place->second = known->second;
    if (Diagnostic &first = result[known->second]; first.notes.size() < kMaxNotes)
      first.note(each.location, "the same error is here too");
  }
  return result;
}

} // namespace krn
