// A function definition, taken apart.
#pragma once

#include "syntax/Node.h"

#include <optional>

namespace krn {

struct Parameter {
  const Node *node = nullptr;
  const Node *target = nullptr; ///< A name, a tuple to destructure, or null for `::T`.
  const Node *type = nullptr;
  const Node *initial = nullptr; ///< The default value.
  bool splat = false;
};

struct TypeVariableSyntax {
  Symbol name; ///< None if the syntax is malformed.
  const Node *lower = nullptr;
  const Node *upper = nullptr;
};

struct FunctionSyntax {
  Location location;
  const Node *callee = nullptr; ///< `f`, `M.f`, `S{T}` or `(f::F)`; null for an anonymous function.
  std::vector<Parameter> positional;
  std::vector<Parameter> keywords;
  Nodes typeVariables; ///< Outermost first.
  const Node *result = nullptr;
  const Node *body = nullptr;      ///< Null for `function f end`.
  const Node *malformed = nullptr; ///< The first part that is not valid.

  bool isVariadic() const;
  /// How many positional parameters have no default, leaving out a last variadic one.
  size_t requiredCount() const;
};

/// Expects a `function`, a short definition, a lambda or a macro.
FunctionSyntax analyzeFunction(const Node &definition);
/// `T`, `T<:U`, `T>:L` or `L<:T<:U`.
TypeVariableSyntax analyzeTypeVariable(const Node &node);
/// The name in `S`, `S{T}` or `S{T} <: A`, or null.
const Node *declaredTypeName(const Node &header);

} // namespace krn
