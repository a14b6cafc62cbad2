// Machine code for this computer: hot host code, and kernels for the CPU device.
#pragma once

#include "codegen/Site.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace krn {

/// Makes a function or a variable known to all code compiled after.
void defineRuntimeSymbol(const char *name, const void *address);

/// The address of `Unit::emitLoop`'s function for a loop, or of `Unit::emitEntry`'s for a method.
void *compileHostCode(const Specialization &root, bool pollsInterrupts);
/// The optimised LLVM IR of a method.
std::string hostLlvmText(const Specialization &root);

std::unique_ptr<llvm::Module> newHostModule(llvm::LLVMContext &context);
/// Optimises and links a module, and gives the address of one of its symbols.
void *linkHostModule(llvm::Module &module, const std::string &symbol, bool isKernel);
/// A name that no linked module has.
std::string uniqueSymbol(std::string_view stem);

} // namespace krn
