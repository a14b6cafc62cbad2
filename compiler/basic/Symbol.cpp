#include "basic/Symbol.h"

#include <llvm/Support/xxhash.h>
#include <unordered_map>

namespace krn {
namespace {

std::unordered_map<uint64_t, Symbol::Entry> &entries() {
  static auto *table = new std::unordered_map<uint64_t, Symbol::Entry>(4096);
  return *table;
}

Symbol::Entry *intern(std::string_view text) {
  for (uint64_t id = llvm::xxh3_64bits(text);; ++id) {
    auto [position, added] = entries().try_emplace(id);
    Symbol::Entry &entry = position->second;
    if (added)
      entry = {std::string(text), id, &entry, 0};
    if (entry.text == text)
      return &entry;
  }
}

} // namespace

Symbol::Symbol(std::string_view text) : entry(intern(text)) {}

Symbol Symbol::fromId(uint64_t id) {
  auto found = entries().find(id);
  return found == entries().end() ? Symbol() : Symbol(&found->second);
}

Symbol Symbol::fresh(std::string_view hint) {
  static uint64_t count = 0;
  return Symbol("##" + std::string(hint) + "#" + std::to_string(++count));
}

Symbol Symbol::marked(uint32_t mark) const {
  Entry *result = intern(entry->plain->text + "#" + std::to_string(mark) + "#");
  result->plain = entry->plain;
  result->mark = mark;
  return Symbol(result);
}

} // namespace krn
