// Compiles the host code that the interpreter finds hot, and is what that code calls back into.
#pragma once

#include "driver/Launcher.h"
#include "target/host/Jit.h"

namespace krn {

class HostCompiler {
public:
  HostCompiler(Inference &inference, Launcher &launcher);

  std::optional<Resumption> runLoop(const Code &code, const Method *method, BlockId head, Value *registers);
  void compile(const Match &match);
  /// Unloads the code that a definition has outdated. None may be running.
  void reclaim();

private:
  /// A loop, compiled for the types that its slots and the globals in it had.
  struct Variant {
    Pinned root;
    std::vector<std::pair<const Binding *, const Type *>> globals;
    MachineCode entry; ///< Null if it is left to the interpreter.
  };

  const Variant *compileLoop(const Code &code, const Method *method, BlockId head, const Value *registers);

  Inference &inference;
  std::unordered_map<const Specialization *, std::pair<Pinned, MachineCode>> entries;
  std::vector<std::weak_ptr<std::list<Variant>>> loops; ///< Each belongs to the block at its head.
};

} // namespace krn
