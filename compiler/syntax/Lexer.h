// Cuts source text into tokens, one at a time. The parser scans the insides of strings and characters itself.
#pragma once

#include "basic/Symbol.h"

namespace krn {

/// From the loosest binding to the tightest.
enum class Precedence : uint8_t {
  None,
  Assignment,
  Pair,
  Conditional,
  Arrow,
  Or,
  And,
  Comparison,
  PipeLeft,
  PipeRight,
  Colon,
  Plus,
  Times,
  Rational,
  Shift,
  Power,
  Decl,
  Dot,
  Lambda,
  Splat,
  Prefix,
};

enum class TokenKind : uint8_t {
  Name,
  Keyword,
  Operator,
  Number,
  Quote,
  Backtick,
  Apostrophe,
  At,
  Comma,
  Semicolon,
  Newline,
  LeftParen,
  RightParen,
  LeftBracket,
  RightBracket,
  LeftBrace,
  RightBrace,
  End,
  Invalid,
  OpenComment,
};

struct Token {
  TokenKind kind = TokenKind::End;
  Precedence precedence = Precedence::None;
  bool spaceBefore = false;
  bool dotted = false; ///< An operator such as `.+`. The dot is part of `symbol`.
  bool unary = false;  ///< An operator that can stand before its operand.
  uint32_t begin = 0;
  uint32_t end = 0;
  Symbol symbol; ///< For names, keywords and operators.

  bool is(TokenKind other) const { return kind == other; }
  bool isCloser() const {
    return is(TokenKind::RightParen) || is(TokenKind::RightBracket) || is(TokenKind::RightBrace);
  }
  bool isKeyword(std::string_view text) const { return kind == TokenKind::Keyword && symbol.text() == text; }
  bool isName(std::string_view text) const { return kind == TokenKind::Name && symbol.text() == text; }
  bool isOperator(std::string_view text) const { return kind == TokenKind::Operator && symbol.text() == text; }
};

/// The first token at or after byte `position` of valid UTF-8 text. Comments count as space.
Token lex(std::string_view text, uint32_t position);

} // namespace krn
