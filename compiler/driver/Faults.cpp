// Wording what went wrong in a kernel.
#include "driver/FaultText.h"
#include "driver/Launcher.h"

#include <llvm/ADT/STLExtras.h>

namespace krn {
namespace {

/// From 1, as the program counts.
std::string positionText(const std::array<int32_t, 3> &position) {
  return "(" + std::to_string(position[0] + 1) + ", " + std::to_string(position[1] + 1) + ", " +
         std::to_string(position[2] + 1) + ")";
}

std::string threadText(const std::array<int32_t, 3> &block, const std::array<int32_t, 3> &thread) {
  return "thread " + positionText(thread) + " of block " + positionText(block);
}

std::string verbOf(AccessKind kind) {
  switch (kind) {
  case AccessKind::Read: return "reads";
  case AccessKind::Write: return "writes";
  case AccessKind::AtomicRead: return "atomically reads";
  case AccessKind::AtomicWrite: return "atomically writes";
  case AccessKind::AtomicUpdate: return "atomically updates";
  }
  return "";
}

} // namespace

Value Launcher::checkFaults() {
  std::optional<FaultRecord> fault = device().takeFault();
  return fault ? raiseFault(*fault) : nothingValue();
}

Value Launcher::raiseFault(const FaultRecord &fault) {
  Interpreter &interpreter = Interpreter::get();
  const Launch &launch = launches.at(fault.launch);
  const Site &site = launch.sites->sites.at(fault.site);
  const uint64_t *word = fault.words.data();
  Value cause = buildException(thrownAt(site, [&](const Type *type) {
    return type == core.string ? launch.sites->strings.at(*word++) : Value::ofBits(type, *word++);
  }));
  std::optional<std::string> text = faultMessage(cause);
  Value type = LibraryLoader::instance->package(KRN_SYMBOL("CUDA"))->lookup(KRN_SYMBOL("KernelException"));
  Value exception = interpreter.call(std::array{type, cause});
  if (!text || !exception)
    return {};
  Location place = placeOf(site.chain);
  Diagnostic error(DiagnosticKind::KernelFault, place ? place : launch.location, *text);
  error.note({}, "in " + threadText(fault.block, fault.thread));
  addCalls(error, site.chain, launch.location);
  if (cause.type()->name->name.is("StackOverflowError"))
    error.help("a kernel's recursion may be 256 calls deep");
  interpreter.raise(exception);
  interpreter.pending.diagnostics = {error};
  return {};
}

Diagnostics Launcher::describeFindings(const std::vector<Finding> &findings, const Launch &launch) const {
  constexpr size_t kMaxShown = 3;
  using Kind = Finding::Kind;
  auto chainOf = [&](const Finding::Party &party) -> const CallChain & {
    return launch.sites->sites.at(party.site).chain;
  };
  auto who = [](const Finding::Party &party) { return threadText(party.block, party.thread); };
  auto lineOf = [&](const Finding::Party &party) { return positionOf(placeOf(chainOf(party))).line; };
  // A race or a divergence comes first, since reads of unwritten memory often follow from one.
  std::vector<Finding> sorted = findings;
  llvm::stable_sort(sorted, [](const Finding &left, const Finding &right) { return left.kind < right.kind; });
  Diagnostics result;
  std::vector<std::pair<unsigned, unsigned>> explained;
  for (const Finding &finding : sorted) {
    const Finding::Party &first = finding.first, &second = finding.second.value_or(first);
    std::pair<unsigned, unsigned> lines = std::minmax({lineOf(first), lineOf(second)});
    bool follows = llvm::any_of(explained, [&](auto old) {
      return old == lines ||
             (finding.kind == Kind::Uninitialized && (old.first == lines.first || old.second == lines.first));
    });
    if (follows || result.size() == kMaxShown)
      continue;
    explained.push_back(lines);
    std::string memory = std::to_string(finding.bytes) + " bytes at offset " + std::to_string(finding.offset) +
                         (finding.inShared ? " of shared memory" : " of an array in global memory");
    Location place = placeOf(chainOf(first)), other = placeOf(chainOf(second));
    switch (finding.kind) {
    case Kind::Race:
      result
          .emplace_back(DiagnosticKind::DataRace, place,
                        "data race: " + who(first) + " " + verbOf(first.access) + " " + memory)
          .note(other, who(second) + " " + verbOf(second.access) + " the same memory here, and nothing orders the two")
          .help(first.block != second.block ? "blocks run in any order: use `CUDA.@atomic`, or a second launch"
                : lines.first == lines.second
                    ? "use `CUDA.@atomic` for an update, or read into a variable, call `sync_threads()`, and then write"
                    : "put `sync_threads()` between the two accesses");
      break;
    case Kind::DivergentBarrier:
    case Kind::DivergentWarp:
      result
          .emplace_back(DiagnosticKind::DivergentBarrier, place,
                        who(first) + " waits here, but not every thread of its " +
                            (finding.kind == Kind::DivergentWarp ? "warp's mask" : "block") + " reaches this barrier")
          .help("move it out of the branch, so that all the threads reach it");
      if (finding.second)
        result.back().note(other, who(second) + " waits here instead");
      break;
    case Kind::SkippedBarrier:
      result
          .emplace_back(DiagnosticKind::DivergentBarrier, place,
                        who(first) + " waits here, but not every thread of its block reaches this barrier")
          .note(other, who(second) + " goes around it, and on to here")
          .help("move it out of the branch, so that all the threads reach it");
      break;
    case Kind::Uninitialized:
      result
          .emplace_back(DiagnosticKind::UninitializedRead, place,
                        who(first) + " reads uninitialized memory: nothing has written the " + memory)
          .help(finding.inShared ? "shared memory starts with junk: write it first"
                                 : "`similar` and `undef` leave junk: use `CUDA.zeros`, or write the array first");
      break;
    case Kind::OutOfBounds:
      result.emplace_back(DiagnosticKind::InvalidAccess, place,
                          who(first) + " " + verbOf(first.access) + " memory out of bounds of every array");
      break;
    }
    addCalls(result.back(), chainOf(first), launch.location);
  }
  return result;
}

} // namespace krn
