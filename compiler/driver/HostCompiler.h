// Compiles the host code that the interpreter finds hot, and is what that code calls back into.
#pragma once

#include "eval/Interpreter.h"
#include "infer/Inference.h"

namespace krn {

class HostCompiler {
public:
  explicit HostCompiler(Inference &inference);

  std::optional<Resumption> runLoop(const Code &code, const Method *method, BlockId head, Value *registers);
  void compile(const Match &match);

private:
  /// A loop, compiled for the types that its slots and the globals in it had.
  struct Variant {
    const Specialization *root;
    std::vector<std::pair<const Binding *, const Type *>> globals;
    uint64_t (*entry)(Value *registers);
  };

  const Variant *compileLoop(const Code &code, const Method *method, BlockId head, const Value *registers);

  Inference &inference;
  std::unordered_map<const Specialization *, void *> entries;
};

} // namespace krn
