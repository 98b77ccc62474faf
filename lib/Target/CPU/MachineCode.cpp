// Optimizes a lowered module with LLVM and emits its code.

#include "Steps.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "tenon/Support/Interruption.h"
#include "tenon/Target/CPU/Link.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <mutex>

using namespace tenon;

static std::unique_ptr<llvm::TargetMachine>
createMachine(const cpu::Target &target, llvm::CodeGenOptLevel level) {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  llvm::Triple triple(target.architecture + "-unknown-linux-gnu");
  SmallVector<StringRef> names;
  llvm::SplitString(target.features, names);
  llvm::SplitString(target.tuning, names);
  llvm::SubtargetFeatures features;
  for (StringRef name : names)
    features.AddFeature(name);
  std::string unused;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, target.processor, features.getString(),
                                {}, llvm::Reloc::PIC_, std::nullopt, level));
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine,
                     bool tuned) {
  // Tuned kernels are unrolled by hand. The loop vectorizer is for plain ones.
  llvm::PipelineTuningOptions options;
  options.LoopUnrolling = options.LoopInterleaving = options.SLPVectorization =
      false;
  options.LoopVectorization = tuned;
  // Without this, the passes would also work on the host code.
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation optNone(/*DebugLogging=*/false);
  optNone.registerCallbacks(callbacks);
  callbacks.registerShouldRunOptionalPassCallback(
      [](StringRef, const llvm::Any &) {
        return !InterruptionScope::isInterrupted();
      });
  llvm::PassBuilder builder(&machine, options, std::nullopt, &callbacks);
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  builder
      .buildPerModuleDefaultPipeline(tuned ? llvm::OptimizationLevel::O2
                                           : llvm::OptimizationLevel::O1)
      .run(module, modules);
}

namespace {
/// Leaves instructions in the order in which they were emitted, until they have
/// registers. AArch64's scheduler would hoist a tile's loads and spill its
/// sums.
struct UnscheduledPasses : llvm::legacy::PassManager {
  void add(llvm::Pass *pass) override {
    if (pass->getPassID() == &llvm::MachineSchedulerID)
      delete pass;
    else
      PassManager::add(pass);
  }
};

/// LLVM cannot be stopped, but it ends sooner without its optional passes.
struct InterruptionGate : llvm::OptPassGate {
  bool isEnabled() const override { return InterruptionScope::isInterrupted(); }
  bool shouldRunPass(StringRef, StringRef) const override { return false; }
};
} // namespace

FailureOr<std::string> cpu::emitMachineCode(exec::ExecutableOp executable,
                                            CodeForm form) {
  auto top = executable->getParentOfType<ModuleOp>();
  FailureOr<const Target *> target = getTarget(top);
  if (failed(target))
    return failure();
  bool tuned =
      top->getAttrOfType<exec::TargetAttr>(exec::targetAttrName).getTuned();
  Operation &module = *executable.getCode();
  if (!SymbolTable::lookupSymbolIn(&module, "tenon_main") ||
      !SymbolTable::lookupSymbolIn(&module, "tenon_init"))
    return emitError(module.getLoc(),
                     "the code is not whole; run tenon-emit-host-code and "
                     "tenon-convert-to-llvm first");

  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  InterruptionGate gate;
  llvm::LLVMContext context;
  context.setOptPassGate(gate);
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(&module, context, "model");
  if (!code)
    return failure();
  using Level = llvm::CodeGenOptLevel;
  std::unique_ptr<llvm::TargetMachine> machine =
      createMachine(**target, tuned                   ? Level::Default
                              : executable.getBrief() ? Level::None
                                                      : Level::Less);
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();
  if (!executable.getBrief())
    optimize(*code, *machine, tuned);
  // The back end's analyses can overflow the stack on half-optimized code.
  if (failed(checkInterruption(module.getLoc())))
    return failure();

  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  auto passes = machine->getTargetTriple().isAArch64()
                    ? std::make_unique<UnscheduledPasses>()
                    : std::make_unique<llvm::legacy::PassManager>();
  if (machine->addPassesToEmitFile(*passes, stream, nullptr,
                                   form == CodeForm::Assembly
                                       ? llvm::CodeGenFileType::AssemblyFile
                                       : llvm::CodeGenFileType::ObjectFile))
    return emitError(module.getLoc(), "LLVM cannot emit code for this target");
  passes->run(*code);
  if (failed(checkInterruption(module.getLoc())))
    return failure();

  SmallVector<StringRef> features;
  llvm::SplitString((*target)->features, features);
  executable.setArchitecture((*target)->architecture);
  executable.setFeaturesAttr(Builder(top).getStrArrayAttr(features));
  if (form != CodeForm::Loadable)
    return std::string(bytes);
  Result<std::string> linked = linkSharedObject(bytes.str(), {"-z", "defs"});
  if (!linked)
    return emitError(module.getLoc(), "the generated code does not link: ")
           << linked.message();
  return std::move(*linked);
}
