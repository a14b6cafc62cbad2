#include "target/host/Jit.h"

#include "codegen/Unit.h"
#include "target/Pipeline.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/TimeProfiler.h>
#include <llvm/Target/TargetMachine.h>

// What x86 code calls for Float16 conversions, and for the wide integers of a loop's closed form.
// The compiler's support library has them, but does not export them.
extern "C" void __truncdfhf2(), __truncsfhf2(), __extendhfsf2(), __extendhfdf2(), __udivti3(), __umodti3(), __divti3(),
    __modti3();

namespace krn {
namespace {

namespace orc = llvm::orc;

std::vector<std::pair<std::string, const void *>> &unannouncedSymbols() {
  auto entry = [](const char *name, void (*function)()) {
    return std::pair<std::string, const void *>(name, reinterpret_cast<void *>(function));
  };
  static std::vector symbols{entry("__truncdfhf2", __truncdfhf2),   entry("__truncsfhf2", __truncsfhf2),
                             entry("__extendhfsf2", __extendhfsf2), entry("__extendhfdf2", __extendhfdf2),
                             entry("__udivti3", __udivti3),         entry("__umodti3", __umodti3),
                             entry("__divti3", __divti3),           entry("__modti3", __modti3)};
  return symbols;
}

struct Engine {
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<orc::LLJIT> jit;

  Engine() {
    llvm::TimeTraceScope timing("StartJit");
    // A loop that sums floats can still do the rest of its work on vectors, and add the results up in their order.
    llvm::cl::getRegisteredOptions()["force-ordered-reductions"]->addOccurrence(0, "", "true");
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    orc::JITTargetMachineBuilder host = llvm::cantFail(orc::JITTargetMachineBuilder::detectHost());
    host.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
    machine = llvm::cantFail(host.createTargetMachine());
    jit = llvm::cantFail(orc::LLJITBuilder()
                             .setJITTargetMachineBuilder(host)
                             .setDataLayout(machine->createDataLayout())
                             .setPlatformSetUp(orc::setUpInactivePlatform)
                             .create());
  }
};

Engine &engine() {
  static auto *instance = new Engine;
  return *instance;
}

} // namespace

void defineRuntimeSymbol(const char *name, const void *address) { unannouncedSymbols().emplace_back(name, address); }

std::string uniqueSymbol(std::string_view stem) {
  static uint64_t count = 0;
  return "krn." + mangle(stem) + "." + std::to_string(++count);
}

std::unique_ptr<llvm::Module> newHostModule(llvm::LLVMContext &context) {
  auto module = std::make_unique<llvm::Module>("host", context);
  module->setTargetTriple(engine().machine->getTargetTriple());
  module->setDataLayout(engine().machine->createDataLayout());
  return module;
}

void *linkHostModule(llvm::Module &module, const std::string &symbol, bool isKernel) {
  auto &[machine, jit] = engine();
  optimize(module, *machine, isKernel);
  if (std::getenv("KRN_DUMP_LLVM"))
    llvm::errs() << module;
  std::string object = emitCode(module, *machine, false);
  llvm::TimeTraceScope timing("Link");
  orc::SymbolMap symbols;
  for (auto &[name, address] : std::exchange(unannouncedSymbols(), {}))
    symbols[jit->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
  llvm::cantFail(jit->getMainJITDylib().define(orc::absoluteSymbols(std::move(symbols))));
  llvm::cantFail(jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)));
  llvm::Expected<orc::ExecutorAddr> address = jit->lookup(symbol);
  if (!address)
    llvm::report_fatal_error(address.takeError());
  return address->toPtr<void *>();
}

void *compileHostCode(const Specialization &root, bool pollsInterrupts) {
  llvm::TimeTraceScope timing("CompileHost", root.name());
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> module = newHostModule(context);
  Target target;
  Unit unit(*module, target, nullptr);
  unit.pollsInterrupts = pollsInterrupts;
  std::string name = uniqueSymbol(root.name());
  root.loopHead == kNoBlock ? unit.emitEntry(root, name) : unit.emitLoop(root, name);
  if (llvm::GlobalVariable *table = module->getNamedGlobal("krn.table")) {
    static auto *tables = new std::deque<AddressTable>;
    table->setName(name + ".table");
    defineRuntimeSymbol((name + ".table").c_str(), tables->emplace_back(std::move(unit.table)).words.data());
  }
  return linkHostModule(*module, name, false);
}

std::string hostLlvmText(const Specialization &root) {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = newHostModule(context);
  Target target;
  Unit(*module, target, nullptr).emitEntry(root, mangle(root.name()));
  optimize(*module, *engine().machine, false);
  return toString(*module);
}

} // namespace krn
