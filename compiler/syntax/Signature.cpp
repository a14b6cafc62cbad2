#include "syntax/Signature.h"

#include <algorithm>

namespace krn {
namespace {

void addParameter(FunctionSyntax &function, const Node &node, bool keyword) {
  Parameter parameter{.node = &node, .target = &node};
  while (parameter.target->is(Head::MacroCall, 3)) // @nospecialize
    parameter.target = parameter.target->args[2];
  if (parameter.target->is(Head::Kw, 2) || parameter.target->is(Head::Assign, 2)) {
    parameter.initial = parameter.target->args[1];
    parameter.target = parameter.target->args[0];
  }
  if (parameter.target->is(Head::Splat, 1)) {
    parameter.splat = true;
    parameter.target = parameter.target->args[0];
  }
  if (parameter.target->is(Head::Decl)) {
    parameter.type = parameter.target->args.back();
    parameter.target = parameter.target->size() == 2 ? parameter.target->args[0] : nullptr;
  }
  std::vector<Parameter> &list = keyword ? function.keywords : function.positional;
  bool named = parameter.target && parameter.target->is(Head::Name);
  bool valid = named || (!keyword && (!parameter.target || parameter.target->is(Head::Tuple)));
  if (!list.empty() &&
      (list.back().splat || (!keyword && list.back().initial && !parameter.initial && !parameter.splat)))
    valid = false;
  if (!valid && !function.malformed)
    function.malformed = &node;
  list.push_back(parameter);
}

} // namespace

bool FunctionSyntax::isVariadic() const {
  if (positional.empty())
    return false;
  const Node *type = positional.back().type;
  return positional.back().splat || (type && (type->is(Head::Curly) ? (*type)[0] : *type).isName("Vararg"));
}

size_t FunctionSyntax::requiredCount() const {
  return std::count_if(positional.begin(), positional.end() - isVariadic(),
                       [](const Parameter &parameter) { return !parameter.initial; });
}

FunctionSyntax analyzeFunction(const Node &definition) {
  FunctionSyntax function;
  const Node *signature = definition.args[0];
  function.location = signature->location;
  if (definition.size() == 1) {
    function.callee = signature;
    return function;
  }
  function.body = definition.args[1];
  for (; signature->is(Head::Where); signature = signature->args[0])
    function.typeVariables.insert(function.typeVariables.end(), signature->args.begin() + 1, signature->args.end());
  if (signature->is(Head::Decl, 2) && ((*signature)[0].is(Head::Call) || (*signature)[0].is(Head::Tuple))) {
    function.result = signature->args[1];
    signature = signature->args[0];
  }
  std::span<const Node *const> parameters(&signature, 1);
  if (signature->is(Head::Call) && !definition.is(Head::Lambda)) {
    function.callee = signature->args[0];
    parameters = signature->from(1);
  } else if (signature->is(Head::Tuple)) {
    parameters = signature->args;
  }
  for (const Node *parameter : parameters) {
    if (!parameter->is(Head::Parameters))
      addParameter(function, *parameter, false);
    else
      for (const Node *keyword : parameter->args)
        addParameter(function, *keyword, true);
  }
  for (const Node *variable : function.typeVariables)
    if (!analyzeTypeVariable(*variable).name && !function.malformed)
      function.malformed = variable;
  return function;
}

TypeVariableSyntax analyzeTypeVariable(const Node &node) {
  auto nameOf = [](const Node &name) { return name.is(Head::Name) ? name.symbol : Symbol(); };
  if (node.is(Head::Subtype, 2))
    return {nameOf(node[0]), nullptr, node.args[1]};
  if (node.is(Head::Supertype, 2))
    return {nameOf(node[0]), node.args[1], nullptr};
  if (node.is(Head::Comparison, 5) && node[1].isName("<:") && node[3].isName("<:"))
    return {nameOf(node[2]), node.args[0], node.args[4]};
  return {nameOf(node)};
}

const Node *declaredTypeName(const Node &header) {
  const Node *name = header.is(Head::Subtype, 2) ? header.args[0] : &header;
  name = name->is(Head::Curly) ? name->args[0] : name;
  return name->is(Head::Name) ? name : nullptr;
}

} // namespace krn
