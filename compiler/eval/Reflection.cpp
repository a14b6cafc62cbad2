// The builtins on types.
#include "eval/Interpreter.h"

#include "ir/Subtype.h"
#include "lower/TypeSyntax.h"

#include <llvm/ADT/STLExtras.h>

namespace krn {
namespace {

Value tupleOfParameters(Types parameters) {
  std::vector<Value> values;
  for (const Type *parameter : parameters)
    values.push_back(parameterValue(parameter->hasFreeVariables ? core.any : parameter));
  return tupleValue(values);
}

Value applyTo(const Type *base, Values arguments) {
  Interpreter &interpreter = Interpreter::get();
  TypeList parameters;
  for (const Value &argument : arguments) {
    parameters.push_back(asParameter(argument));
    if (!parameters.back())
      return interpreter.raiseTypeError("Type", core.type->wrapper, argument);
  }
  std::string problem;
  if (const Type *result = applyType(base, parameters, problem))
    return typeValue(result);
  if (arguments.empty())
    return interpreter.raiseError(problem);
  interpreter.raiseTypeError("apply_type", base, arguments[0]);
  if (interpreter.mode == Interpreter::Mode::Unrestricted)
    interpreter.pending.diagnostics.emplace_back(DiagnosticKind::UncaughtException, Location(),
                                                 "TypeError: " + problem);
  return {};
}

Value evaluateExpression(Values arguments) {
  constexpr size_t kMaxRemembered = 32;
  TypeExpression &expression = typeExpressions().at(arguments[0].bits());
  Value key = tupleValue(arguments.subspan(1));
  for (auto &[locals, result] : expression.results)
    if (identical(locals, key))
      return result;
  TypeEvaluator evaluator(*expression.module);
  for (auto [name, value] : llvm::zip(expression.locals, arguments.subspan(1)))
    evaluator.bind(name, value);
  Value result = evaluator.evaluate(*expression.node);
  // The user's constants may be defined again.
  if (result && expression.module->isLibrary() && expression.results.size() < kMaxRemembered)
    expression.results.emplace_back(key, result);
  return evaluator.error ? Interpreter::get().raise(Diagnostics{*evaluator.error}) : result;
}

/// The declared types of the fields, as far as the type's parameters settle them.
TypeList fieldTypesOf(const Type *type) {
  TypeList result;
  type = type->unwrapped();
  if (type->isConcrete)
    for (const Layout::Field &field : type->layout().fields)
      result.push_back(field.declared);
  else if (isTuple(type))
    result.assign(type->parameters.begin(), type->parameters.end());
  else if (type->name)
    for (const Type *field : type->name->fieldTypes)
      result.push_back(substitute(field, type->name->variables, type->parameters));
  return result;
}

std::vector<Value> fieldNamesOf(const Type *type) {
  std::vector<Value> names;
  type = type->unwrapped();
  if (isTuple(type))
    for (size_t index = 1; index <= type->parameters.size(); ++index)
      names.push_back(intValue(static_cast<int64_t>(index)));
  else if (type->name)
    for (Symbol name : type->isConcrete ? type->layout().names : type->name->fieldNames)
      names.push_back(symbolValue(name));
  return names;
}

Value fieldTypeOf(const Value &type, const Value &key) {
  TypeList types = fieldTypesOf(type.asType());
  size_t index = key.bits() - 1;
  if (key.type() == core.symbol) {
    std::vector<Value> names = fieldNamesOf(type.asType());
    index = llvm::find_if(names, [&](const Value &name) { return identical(name, key); }) - names.begin();
  }
  if (!types.empty() && types.back()->is(TypeKind::Vararg) && key.asInt() >= static_cast<int64_t>(types.size())) {
    types.back() = types.back()->parameters[0];
    index = types.size() - 1;
  }
  if (index < types.size())
    return typeValue(types[index]->hasFreeVariables ? core.any : types[index]);
  return Interpreter::get().raise(key.type() == core.symbol ? "FieldError" : "BoundsError", {type, key});
}

Value measure(Builtin builtin, const Type *type, Values arguments) {
  if (!type->isConcrete || type->name->kind == TypeName::Kind::Opaque)
    return Interpreter::get().raiseError("the type " + toString(type) + " does not have a definite size");
  const Layout &layout = type->layout();
  if (builtin != Builtin::FieldOffset)
    return intValue(static_cast<int64_t>(builtin == Builtin::SizeOf ? layout.size : layout.alignment));
  std::optional<size_t> index = fieldIndex(type, arguments[1]);
  return index ? intValue(layout.fields[*index].offset)
               : Interpreter::get().raise("BoundsError", {arguments[0], arguments[1]});
}

const Type *supertypeOf(const Type *type) {
  if (type->is(TypeKind::UnionAll))
    return unionAllType(type->variable(), supertypeOf(type->body()));
  return type->name && type != core.any && type->name != core.type ? type->supertype() : core.any;
}

} // namespace

Value evaluateTypes(Builtin builtin, Values arguments) {
  if (builtin == Builtin::TypeExpression)
    return evaluateExpression(arguments);
  if (builtin == Builtin::ModuleName)
    return symbolValue(Module::fromValue(arguments[0]).name());
  const Type *type = arguments[0].asType();
  const TypeName *name = type->unwrapped()->name;
  switch (builtin) {
  case Builtin::Subtype: return boolValue(isSubtype(type, arguments[1].asType()));
  case Builtin::ApplyType: return applyTo(type, arguments.subspan(1));
  case Builtin::FieldType: return fieldTypeOf(arguments[0], arguments[1]);
  case Builtin::ElementSize: return intValue(static_cast<int64_t>(storedSize(type)));
  case Builtin::FieldNames: return tupleValue(fieldNamesOf(type));
  case Builtin::FieldTypes: return tupleOfParameters(fieldTypesOf(type));
  case Builtin::Parameters: return tupleOfParameters(name ? Types(type->unwrapped()->parameters) : Types());
  case Builtin::Supertype: return typeValue(supertypeOf(type));
  case Builtin::Wrapper: return typeValue(name ? name->wrapper : type);
  case Builtin::UnionMembers: return tupleOfParameters(membersOf(type));
  case Builtin::TypeJoin: return typeValue(typeJoin(type, arguments[1].asType()));
  case Builtin::IsBitsType: return boolValue(type->isBits());
  case Builtin::IsConcreteType: return boolValue(type->isConcrete || type == core.dataType);
  case Builtin::IsAbstractType:
    return boolValue(name && name->kind == TypeName::Kind::Abstract && type != core.dataType);
  case Builtin::IsPrimitiveType:
    return boolValue(name && name->kind == TypeName::Kind::Primitive && type != core.symbol && type != core.module);
  case Builtin::IsMutableType: return boolValue(name && name->isMutable);
  case Builtin::IsClosureType: return boolValue(name && name->isClosure);
  case Builtin::TypeName: return symbolValue(name ? name->name : KRN_SYMBOL("Union"));
  case Builtin::TypeText: return stringValue(toString(type));
  case Builtin::RebuiltType: {
    const Type *fields = arguments[1].asType();
    const Type *result = isTuple(fields) ? rebuiltType(type, fields->parameters) : nullptr;
    return result ? typeValue(result) : nothingValue();
  }
  default: return measure(builtin, type, arguments);
  }
}

} // namespace krn
