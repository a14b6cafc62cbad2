// Changing bytes mostly gives syntax errors, which reach little of `check`. This puts one expression in another's
// place.
#include "syntax/Parse.h"
#include "syntax/Region.h"

#include <algorithm>
#include <llvm/Support/SaveAndRestore.h>
#include <random>

namespace {

using namespace krn;
using Ranges = std::vector<std::pair<size_t, size_t>>;

void collect(const Node &node, uint32_t base, Ranges &ranges) {
  if (node.location)
    ranges.emplace_back(node.location.offset - base, node.location.length);
  for (const Node *arg : node.args)
    collect(*arg, base, ranges);
}

/// Where each expression is. Empty if the text has a syntax error.
Ranges expressionsIn(const std::string &text) {
  llvm::SaveAndRestore region(Region::current(), std::make_shared<Region>());
  const SourceFile &source = addSource("", text);
  ParsedFile parsed = parse(source);
  Ranges ranges;
  for (const Node *statement : parsed.errors.empty() ? parsed.statements : Nodes())
    collect(*statement, source.base, ranges);
  removeLastSource();
  return ranges;
}

/// Gives the size of the result in `out`, or 0 if no try gave a program.
size_t graft(const std::string &text, const std::string &donor, uint8_t *out, size_t room, unsigned seed) {
  constexpr int kTries = 6;
  std::minstd_rand random(seed);
  Ranges places = expressionsIn(text), parts = donor == text ? places : expressionsIn(donor);
  for (int attempt = 0; attempt < kTries && !places.empty() && !parts.empty(); ++attempt) {
    auto [at, length] = places[random() % places.size()];
    auto [from, count] = parts[random() % parts.size()];
    std::string result = std::string(text).replace(at, length, donor, from, count);
    if (result.size() <= room && result != text && !expressionsIn(result).empty())
      return std::ranges::copy(result, out).out - out;
  }
  return 0;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chose the names.
extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  std::string text(data, data + size);
  size_t grafted = seed % 4 == 0 ? 0 : graft(text, text, data, room, seed);
  return grafted ? grafted : LLVMFuzzerMutate(data, size, room);
}

extern "C" size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t firstSize, const uint8_t *second,
                                            size_t secondSize, uint8_t *out, size_t room, unsigned seed) {
  return graft({first, first + firstSize}, {second, second + secondSize}, out, room, seed);
}
// NOLINTEND(readability-identifier-naming)
