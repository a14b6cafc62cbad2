// Evaluating the types written in signatures, fields and `where` expressions.
#pragma once

#include "ir/Code.h"

namespace krn {

/// Evaluates type syntax directly, as that is much cheaper than lowering and running it.
/// After a failure the functions give null, and `error` says why.
class TypeEvaluator {
public:
  explicit TypeEvaluator(Module &module) : module(module) {}

  void bind(Symbol name, Value value) { scope.emplace_back(name, std::move(value)); }
  /// Brings the variable `T<:Bound` into scope.
  const Type *declareVariable(const Node &node);
  /// A type, as opposed to a value that may be a parameter.
  const Type *evaluateType(const Node &node);
  Value evaluate(const Node &node);

  std::optional<Diagnostic> error;

private:
  const Type *fail(Location location, std::string message);
  const Type *evaluateParameter(const Node &node);
  const Type *evaluateCurly(const Node &node);
  const Type *evaluateWhere(const Node &node);

  Module &module;
  llvm::SmallVector<std::pair<Symbol, Value>, 4> scope;
};

/// The methods that one definition makes: the full one, and one for each default value. `function` is the type of the
/// function, or null where the syntax says it, as in `(f::F)(x)` and `S{T}(x)`. Gives none after a failure.
std::vector<Method *> makeMethods(const std::shared_ptr<const FunctionSyntax> &syntax, const Type *function,
                                  MethodAttributes attributes, Module &module, std::optional<Diagnostic> &error);

/// Peels `@inline` and its kin, and docstrings, off a definition.
const Node &withoutAttributes(const Node &node, MethodAttributes &attributes);

/// A `where` expression inside a function, which the builtin `type_expression` evaluates with the values of `locals`.
struct TypeExpression {
  const Node *node;
  Module *module;
  std::vector<Symbol> locals;
  /// Past results, each after the values that the locals had.
  std::vector<std::pair<Value, Value>> results;
  std::shared_ptr<Region> region = Region::current();
};
std::deque<TypeExpression> &typeExpressions();

} // namespace krn
