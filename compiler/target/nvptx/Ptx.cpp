// From kernels to PTX: the chip, libdevice, and LLVM's pipeline.
#include "codegen/LineTables.h"
#include "runtime/Toolkit.h"
#include "target/Cache.h"
#include "target/Pipeline.h"
#include "target/nvptx/PtxTarget.h"

#include <llvm/Analysis/CFG.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/TimeProfiler.h>
#include <llvm/Target/TargetMachine.h>

namespace krn {
namespace {

/// Each chip with the oldest PTX that has all that krn emits for it, so that the oldest driver that knows the chip
/// takes it.
const std::map<int, int> kPtxVersions{{70, 78}, {72, 78},  {75, 78},  {80, 78},  {86, 78},  {87, 78}, {89, 78},
                                      {90, 78}, {100, 86}, {103, 88}, {110, 90}, {120, 87}, {121, 88}};

llvm::TargetMachine &machineFor(int capability) {
  static auto *machines = new std::map<int, std::unique_ptr<llvm::TargetMachine>>;
  std::unique_ptr<llvm::TargetMachine> &machine = (*machines)[capability];
  if (!machine) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    llvm::Triple triple("nvptx64-nvidia-cuda");
    std::string ignored;
    machine.reset(llvm::TargetRegistry::lookupTarget(triple, ignored)
                      ->createTargetMachine(triple, "sm_" + std::to_string(capability),
                                            "+ptx" + std::to_string(kPtxVersions.at(capability)), {}, std::nullopt,
                                            std::nullopt, llvm::CodeGenOptLevel::Aggressive));
  }
  return *machine;
}

bool isMissing(const llvm::Function &function) {
  return function.isDeclaration() && function.getName().starts_with("__nv_");
}

/// Brings in just the math functions that the module calls. Gives an error, or an empty string.
std::string linkLibdevice(llvm::Module &module) {
  llvm::TimeTraceScope timing("LinkLibdevice");
  std::string path = findLibdevice();
  if (path.empty())
    return "this kernel uses math functions from libdevice, which is not installed; install the CUDA toolkit, or set "
           "CUDA_HOME to it";
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library = llvm::getLazyIRFileModule(path, problem, module.getContext());
  if (!library)
    return "cannot read " + path + ": " + problem.getMessage().str();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    return "cannot link " + path;
  for (llvm::Function &function : module)
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  auto missing = llvm::find_if(module, isMissing);
  return missing == module.end() ? "" : path + " has no function " + missing->getName().str();
}

/// Does the negations, magnitudes, minima and maxima of 8- and 16-bit integers in 32 bits. CUDA 13.0 on sm_90 gets
/// `neg.s16` and `abs.s16` of -32768 wrong, and a comparison after `max.u16` (lang-tests/numbers/short_integers.krn, on
/// a GPU).
void widenShortIntegers(llvm::Function &function) {
  using namespace llvm::PatternMatch;
  for (llvm::Instruction &narrow : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto *extreme = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&narrow);
    llvm::Value *operand = nullptr;
    bool negates = match(&narrow, m_Neg(m_Value(operand)));
    if (!(narrow.getType()->isIntegerTy(8) || narrow.getType()->isIntegerTy(16)) ||
        !(extreme || negates || match(&narrow, m_Intrinsic<llvm::Intrinsic::abs>(m_Value(operand)))))
      continue;
    Builder builder(&narrow);
    llvm::Type *word = builder.getInt32Ty();
    // Empty assembly, which keeps LLVM's back end from narrowing the operation again.
    auto hidden = [&](llvm::Value *value) {
      return builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(word, {word}, false), "", "=r,0", false),
                                {value});
    };
    auto widened = [&](llvm::Value *value) {
      return builder.CreateIntCast(value, word, !extreme || extreme->isSigned());
    };
    llvm::Value *wide =
        extreme   ? builder.CreateBinaryIntrinsic(extreme->getIntrinsicID(), hidden(widened(extreme->getLHS())),
                                                  widened(extreme->getRHS()))
        : negates ? builder.CreateNeg(hidden(widened(operand)))
                  : builder.CreateBinaryIntrinsic(llvm::Intrinsic::abs, hidden(widened(operand)), builder.getFalse());
    narrow.replaceAllUsesWith(builder.CreateTrunc(hidden(wide), narrow.getType()));
    narrow.eraseFromParent();
  }
}

bool usesAtomicsOrCalls(const llvm::Function &entry) {
  return llvm::any_of(llvm::instructions(entry), [](const llvm::Instruction &each) {
    auto *call = llvm::dyn_cast<llvm::CallBase>(&each);
    return (each.isAtomic() && !each.hasMetadata(kFaultAccess)) ||
           (call && call->getCalledFunction() && !call->getCalledFunction()->isDeclaration());
  });
}

/// Of an optimised kernel. Starting the blocks of a short one is a good part of its time.
enum class Length : char { Short = 'S', Long = 'L', Looping = 'O' };

Length lengthOf(const llvm::Function &entry) {
  constexpr unsigned kMaxInstructions = 250;
  llvm::SmallVector<std::pair<const llvm::BasicBlock *, const llvm::BasicBlock *>> backEdges;
  llvm::FindFunctionBackedges(entry, backEdges);
  return !backEdges.empty()                                ? Length::Looping
         : entry.getInstructionCount() <= kMaxInstructions ? Length::Short
                                                           : Length::Long;
}

} // namespace

std::vector<int> supportedCapabilities() {
  auto keys = llvm::make_first_range(kPtxVersions);
  return {keys.begin(), keys.end()};
}

CompiledKernels compileToPtx(llvm::ArrayRef<KernelRequest> kernels, const PtxOptions &options) {
  llvm::TimeTraceScope timing("CompileToPtx");
  llvm::TargetMachine &machine = machineFor(options.capability);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("krn", context);
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  PtxTarget target(module, options);
  std::optional<LineTables> lines;
  if (options.lines != PtxOptions::Lines::None)
    target.unit.lines = &lines.emplace(module);
  CompiledKernels result;
  for (const KernelRequest &kernel : kernels)
    result.names.push_back(target.addKernel(kernel));
  if (lines)
    lines->finish();
  if (result.error = target.error; !result.error.empty())
    return result;
  bool independent = !target.threadsInteract && !usesAtomicsOrCalls(*module.getFunction(result.names[0]));
  bool needsLibdevice = llvm::any_of(module, isMissing);
  // The code, after the first kernel's `Length`.
  std::string text = cached(module,
                            {options.stopAtLlvm ? "llvm" : "ptx", machine.getTargetCPU().str(),
                             needsLibdevice ? fileIdentity(findLibdevice()) : ""},
                            [&] {
                              if (result.error = needsLibdevice ? linkLibdevice(module) : ""; !result.error.empty())
                                return std::string();
                              optimize(module, machine, true);
                              llvm::for_each(module, widenShortIntegers);
                              auto letter = static_cast<char>(lengthOf(*module.getFunction(result.names[0])));
                              return letter + (options.stopAtLlvm ? toString(module) : emitCode(module, machine, true));
                            });
  if (!result.error.empty())
    return result;
  result.mergeable = independent && Length{text[0]} == Length::Short;
  result.hasLoops = Length{text[0]} == Length::Looping;
  text.erase(0, 1);
  result.image = {.name = result.names[0],
                  .ptx = options.lines == PtxOptions::Lines::Comments ? lines->withSource(text) : text,
                  .launchesKernels = target.launchesKernels,
                  .callDepth = target.unit.isRecursive ? kMaxDeviceDepth : 0};
  result.sites = std::move(target.unit.sites);
  result.staticSharedBytes = target.mostSharedBytes;
  return result;
}

} // namespace krn
