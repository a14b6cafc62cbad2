// Interned names.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace krn {

/// A name that compares by identity. Symbols live as long as the process.
class Symbol {
public:
  Symbol() = default;
  explicit Symbol(std::string_view text);

  /// The symbol whose `id()` this is, or none.
  static Symbol fromId(uint64_t id);
  /// A name that no source text can spell. `hint` shows in messages.
  static Symbol fresh(std::string_view hint);

  std::string_view text() const { return entry->text; }
  std::string str() const { return entry->text; }
  /// A hash of the text. It is a symbol's value at run time, so compiled code holds no address.
  uint64_t id() const { return entry->id; }

  /// This name as written by the macro expansion `mark`, distinct from the user's name of the same spelling.
  Symbol marked(uint32_t mark) const;
  uint32_t mark() const { return entry->mark; }
  Symbol plain() const { return Symbol(entry->plain); }

  explicit operator bool() const { return entry != nullptr; }
  bool operator==(const Symbol &) const = default;
  bool is(std::string_view other) const { return entry && entry->plain->text == other; }

  struct Entry {
    std::string text;
    uint64_t id = 0;
    const Entry *plain = nullptr;
    uint32_t mark = 0;
  };

private:
  explicit Symbol(const Entry *entry) : entry(entry) {}
  const Entry *entry = nullptr;
};

} // namespace krn

/// The symbol for a string literal, interned once.
#define KRN_SYMBOL(text)                                                                                               \
  ([] {                                                                                                                \
    static const ::krn::Symbol kInterned(text);                                                                        \
    return kInterned;                                                                                                  \
  }())

template <>
struct std::hash<krn::Symbol> {
  size_t operator()(krn::Symbol symbol) const { return symbol ? symbol.id() : 0; }
};
