// LLVM's optimiser and code generator, as every target runs them.
#pragma once

#include <string>

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace krn {

/// `isKernel` asks for the fullest optimisation.
void optimize(llvm::Module &module, llvm::TargetMachine &machine, bool isKernel);
/// Assembly text, or the bytes of an object file.
std::string emitCode(llvm::Module &module, llvm::TargetMachine &machine, bool asText);
std::string toString(const llvm::Module &module);

} // namespace krn
