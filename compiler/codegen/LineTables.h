// Tells profilers and debuggers which of the user's lines each instruction comes from.
#pragma once

#include "basic/Source.h"

#include <llvm/IR/DIBuilder.h>
#include <llvm/IR/IRBuilder.h>

namespace krn {

class LineTables {
public:
  explicit LineTables(llvm::Module &module);

  /// Puts what the builder emits next at `location`. The library's code stays at the user's call.
  void moveTo(llvm::IRBuilder<> &builder, Location location);
  void finish() { info.finalize(); }

  /// `ptx` with each line of source as a comment before its instructions.
  std::string withSource(llvm::StringRef ptx) const;

private:
  llvm::DIFile *describe(const SourceFile &source);

  llvm::DIBuilder info;
  llvm::DIFile *nowhere;
  llvm::DenseMap<const SourceFile *, llvm::DIFile *> files;
};

} // namespace krn
