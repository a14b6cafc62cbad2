// Runs IR directly. Host code starts here, since most of it runs once, and moves to machine code when it proves hot.
// Inference folds constants with it too, so the two cannot disagree.
#pragma once

#include "infer/Dispatch.h"
#include "lower/Lower.h"

#include <csignal>

namespace krn {

/// An exception on its way up. It is the only way to unwind: a call that fails leaves it pending and gives an empty
/// value, in the interpreter and in compiled code alike, and each frame releases what it holds as it returns.
struct Thrown {
  struct Frame {
    Location location;
    std::string function; ///< Empty at the top level.
  };

  Value exception;
  std::vector<Frame> trace; ///< Innermost first.
  size_t omittedFrames = 0;
  Diagnostics diagnostics; ///< If set, these are what the user sees when nothing catches the exception.
  std::string help;
  bool isFatal = false; ///< The program ends, whatever would catch it.
};

/// Where the interpreter carries on after compiled code has run a loop.
struct Resumption {
  BlockId block;
  uint32_t instruction;
  bool failed; ///< That instruction threw, and has been added to the trace.
};

/// The parts of the compiler above the interpreter.
class Backend {
public:
  Backend() = default;
  Backend(const Backend &) = delete;
  Backend &operator=(const Backend &) = delete;
  virtual ~Backend() = default;

  /// Runs the loop that starts at `head` as machine code, if it can be compiled.
  virtual std::optional<Resumption> runLoop(const Code &code, const Method *method, BlockId head, Value *registers) = 0;
  /// Sets `match.compiled`, if the method can be compiled.
  virtual void compile(const Match &match) = 0;
  /// The builtins of the classes `Query` and `Driver`.
  virtual Value callBuiltin(Builtin builtin, Values arguments) = 0;
  virtual void methodAdded(const MethodTable &table, const Method &method) = 0;
  virtual void bindingChanged(const Binding &binding) = 0;
  virtual void moduleUsed(Module &user, Module &used) = 0;
  /// Evaluates a definition, or includes a file.
  virtual Value define(const Node &definition, Module &module) = 0;
  virtual Value include(const std::string &path, Module &module) = 0;
  [[noreturn]] virtual void exit(int status) = 0;
};

enum class JitPolicy : uint8_t { WhenHot, Always, Never };

class Interpreter final : public Evaluator {
public:
  /// What running code may do.
  enum class Mode : uint8_t {
    Unrestricted,
    Contained, ///< Nothing outside its own objects.
    Pure,      ///< Nothing mutable at all.
  };

  static Interpreter &get() { return static_cast<Interpreter &>(*instance); }

  Value call(Values functionAndArguments, const Value *keywords = nullptr, const Match **cache = nullptr);
  Value callBase(std::string_view name, Values arguments);
  Value run(const Code &code, Values arguments);
  /// Carries out, for compiled code, one instruction that neither moves a value nor jumps. A check is one that has
  /// failed.
  Value step(const Code &code, const Instruction &instruction, Values operands);
  Value callBuiltin(Builtin builtin, Values arguments);
  Value getGlobal(Binding &binding);
  /// `type`, if not null, becomes the variable's declared type. An empty `value` only declares.
  bool setGlobal(Binding &binding, Value value, const Value *type, bool constant);
  /// Appends the elements of what `splat_values` gave.
  static void spread(const Value &collection, llvm::SmallVectorImpl<Value> &out);

  /// Runs `action` within `mode` and a number of calls. Gives an empty value, with nothing pending, if it oversteps or
  /// throws.
  Value restricted(Mode mode, Side side, uint64_t calls, llvm::function_ref<Value()> action);
  /// Runs the compiler's own business, such as a macro, whatever the mode.
  Value unrestricted(llvm::function_ref<Value()> action);

  // Each of these leaves an exception pending and gives an empty value.
  Value raise(Value exception);
  Value raise(std::string_view baseType, std::initializer_list<Value> arguments = {});
  Value raise(Diagnostics diagnostics);
  Value raiseError(const std::string &text) { return raise("ErrorException", {stringValue(text)}); }
  Value raiseMethodError(Values functionAndArguments);
  Value raiseTypeError(std::string_view where, const Type *expected, const Value &got);
  Value raiseUndefined(Symbol name, Module *module);
  Value rethrow(const Value *exception);
  /// Whether a restricted run must not take so much memory. Each kilobyte counts as a call.
  bool isTooMuch(uint64_t count, uint64_t bytesEach = 1);
  /// Ends a restricted run.
  Value overstep();

  void addFrame(Location location, const Method *method);
  /// Makes the pending exception the one that a handler has.
  Value catchPending();
  /// What to tell the user of the pending exception, which is cleared.
  Diagnostics describePending(Location fallback = {});
  /// Whether there is stack to spare and no interrupt; if not, throws.
  bool checkHealth();

  Value callAtCompileTime(Values functionAndArguments) override;
  Value runAtCompileTime(const Code &code, Values arguments) override;
  Diagnostic takeFailure(Location location) override { return describePending(location).front(); }
  void addMethod(Method &method) override;
  bool isInteractive() const override { return interactive; }

  Backend *backend = nullptr;
  Dependencies *observer = nullptr; ///< Told of the methods and constants that a `Pure` run uses.
  Thrown pending;
  Mode mode = Mode::Unrestricted;
  Side side = Side::Host;
  JitPolicy jit = JitPolicy::WhenHot;
  bool interactive = false;
  bool runsNothing = false; ///< For `check` and `compile`, which must end even if the program does not.
  std::vector<std::string> arguments;
  std::string programFile;

  /// The latest call in the user's code, packed. It is the place of a launch that the library makes.
  static inline uint64_t userCall = 0;
  /// This many presses of Ctrl-C stay pending, so that no `catch` can keep a loop going.
  static constexpr int kForcefulInterrupt = 3;
  // Compiled code polls these two.
  static inline uintptr_t stackLimit = 0;
  static inline volatile std::sig_atomic_t interrupted = 0;

private:
  Value invoke(const Match &match, Values arguments, const Value *keywords);
  Value execute(const Code &code, const Method *method, Value *registers);
  Value executeCall(const Code &code, const Instruction &instruction, Value *registers);
  std::optional<Resumption> onBackEdge(const Code &code, const Method *method, BlockId head, Value *registers,
                                       uint64_t &since);

  Thrown caught;
  uint64_t ticks = 0; ///< Calls so far: the interpreter's measure of work.
  uint64_t tickLimit = UINT64_MAX;
  bool overstepped = false;
  bool skipFrame = false;
};

// The builtins, by class. Each expects arguments that `acceptsArguments` passes.
Value evaluateBits(Builtin builtin, Values arguments);
Value evaluateObject(Builtin builtin, Values arguments);
Value evaluateTypes(Builtin builtin, Values arguments);
Value evaluateText(Builtin builtin, Values arguments);
Value evaluateHeap(Builtin builtin, Values arguments);
Value evaluateSystem(Builtin builtin, Values arguments);

/// The C library's function for `Core.libm(name, …)` on this float type, or null.
void *findMathFunction(std::string_view name, const Type *type);

} // namespace krn
