// Bounds on what the compiler accepts, each far above real use. docs/diagnostics.md lists them.
#pragma once

#include <cstddef>

namespace krn {

inline constexpr size_t kMaxFileBytes = size_t{16} << 20;
inline constexpr unsigned kMaxNesting = 2000;
inline constexpr unsigned kMaxIncludeDepth = 100;
/// Times that `check` or `compile` follows an `include`.
inline constexpr size_t kMaxIncludes = 10000;
/// Calls that `check` or `compile` makes to evaluate a type in a signature, or the condition of `@static`.
inline constexpr size_t kMaxCompileTimeCalls = 2000000;
/// Values in a function, up to which a `finally` inside another is still copied for each way out.
inline constexpr size_t kMaxValuesForNestedFinally = 100000;
inline constexpr unsigned kMaxMacroDepth = 200;
/// Syntax nodes that the macros in one definition or statement may produce.
inline constexpr size_t kMaxExpansionNodes = 200000;
/// Times that one method may appear in a chain of calls, with different argument types each time.
inline constexpr unsigned kMaxSpecializationDepth = 300;
/// The same, where the types also grow.
inline constexpr unsigned kMaxTypeGrowth = 10;
/// Specialisations that one kernel or statement may give rise to.
inline constexpr size_t kMaxSpecializations = 100000;
/// Bytes in one immutable value.
inline constexpr size_t kMaxValueBytes = size_t{16} << 20;

} // namespace krn
