// One process's compiler and runtime, tied together.
//
// The pipeline, in order: `parse` (syntax/) gives a tree, `TopLevel` (eval/) takes its statements, `lowerStatement` and
// `codeOf` (lower/) give IR, and the `Interpreter` runs it. For a kernel, or for host code that proves hot, `Inference`
// (infer/) types the IR, `checkKernel` (device/) refuses what a device cannot run, a `Unit` (codegen/) emits LLVM IR,
// and a target (target/) turns that into PTX or machine code.
#pragma once

#include "driver/HostCompiler.h"
#include "driver/Launcher.h"
#include "eval/Library.h"

namespace krn {

class Session final : public Backend {
public:
  explicit Session(const DeviceOptions &options);

  /// Waits for the device, reports what is pending if `result` is empty, and gives the exit status.
  int conclude(const Value &result);
  /// Frees what redefinitions have left behind. Nothing may be running, on the host or the device.
  void reclaim();

  std::optional<Resumption> runLoop(const Code &code, const Method *method, BlockId head, Value *registers) override {
    return host.runLoop(code, method, head, registers);
  }
  void compile(const Match &match) override { host.compile(match); }
  Value callBuiltin(Builtin builtin, Values arguments) override;
  void methodAdded(const MethodTable &table, const Method &method) override;
  void bindingChanged(const Binding &binding) override;
  void moduleUsed(Module &user, Module &used) override;
  Value define(const Node &definition, Module &module) override { return topLevel->evaluate(definition, module); }
  Value include(const std::string &path, Module &module) override { return topLevel->include(path, module); }
  [[noreturn]] void exit(int status) override;

  bool libraryIsExtended = false; ///< The user has added a constructor, or a method to a library function.
  Interpreter interpreter;
  Inference inference;
  Launcher launcher;
  HostCompiler host;
  std::unique_ptr<TopLevel> topLevel = std::make_unique<TopLevel>();

private:
  Value query(Builtin builtin, Values arguments);
  Value hostCode(Values arguments);

  std::optional<Library> library;
};

/// Flushes, and ends the process without taking anything apart.
[[noreturn]] void quit(int status);

} // namespace krn
