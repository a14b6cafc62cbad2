// Macro expansion, and syntax as values.
#pragma once

#include "ir/Code.h"

namespace krn {

/// The expansion of one macro call, which may hold further calls. A failure gives an `Error` node.
const Node *expandOnce(const Node &call, Module &module);
/// `node` with no macro calls left outside of quotes.
const Node *expandAll(const Node &node, Module &module);
/// The module of the macro that wrote a marked name.
Module &moduleOfMark(uint32_t mark);
/// The expansion of a macro that the compiler implements, or null if `name` is not one.
const Node *expandBuiltinMacro(std::string_view name, const Node &call, Module &module);

const Node *makeConstant(Value value, Location location);
const Node *makeError(Diagnostic diagnostic);
const Diagnostic &errorOf(const Node &node);
/// The value of a literal or of a `Constant` node.
Value literalValue(const Node &node);

/// The tree as `Expr`s, `Symbol`s and literals.
Value syntaxToValue(const Node &node);
/// The reverse. Names outside `esc` get `mark`, and parts with no place of their own get `location`.
const Node *valueToSyntax(const Value &value, Location location, uint32_t mark);
Value makeExpr(Symbol head, Values args, Location location = {});

/// A `Vector{element}`, and the elements of any `Array`.
Value vectorValue(const Type *element, Values elements);
bool isArray(const Type *type);
std::vector<Value> arrayElements(const Value &array);

} // namespace krn
