// From a fault record to an exception and its message.
#pragma once

#include "codegen/Site.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace krn {

/// The innermost place that the user wrote.
Location placeOf(const CallChain &chain);
/// Adds a note for each of the user's calls, and for the launch.
void addCalls(Diagnostic &diagnostic, const CallChain &chain, Location launch);

/// The function and the arguments that make a site's exception. `nextWord` gives each scalar of the record in turn.
std::vector<Value> thrownAt(const Site &site, llvm::function_ref<Value(const Type *)> nextWord);
/// The exception that they make, or that making it throws.
Value buildException(Values thrown);
/// Empty, with an exception pending, if showing it fails.
std::optional<std::string> faultMessage(const Value &exception);

} // namespace krn
