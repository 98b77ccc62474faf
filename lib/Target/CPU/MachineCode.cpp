// Optimizes a lowered module with LLVM and emits its code.

#include "../../CodeGen/Manifest.h"
#include "Target.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "tenon/CodeGen/CodeGen.h"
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
  StringRef processor = triple.isX86() ? target.name : "generic";
  std::string unused;
  // Without the second, LLVM splits each vpdpwssd into two instructions.
  StringRef extensions =
      processor.consume_back("-vnni") ? "+avx512vnni,+fast-dpwssd" : "";
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, unused)
          ->createTargetMachine(triple, processor, extensions, {},
                                llvm::Reloc::PIC_, std::nullopt, level));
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

/// Fills in the executable of the module's manifest, with a file of type `type`
/// as its code.
static FailureOr<CompiledModel> generate(ModuleOp module,
                                         llvm::CodeGenFileType type) {
  FailureOr<codegen::Manifest> manifest = codegen::readManifest(module);
  if (failed(manifest))
    return failure();
  Executable &executable = manifest->model.executables.front();
  llvm::Expected<const cpu::Target &> target =
      cpu::findTarget(executable.target);
  if (!target)
    return emitError(module.getLoc(), llvm::toString(target.takeError()));

  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  InterruptionGate gate;
  llvm::LLVMContext context;
  context.setOptPassGate(gate);
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(module, context, "model");
  if (!code)
    return failure();
  using Level = llvm::CodeGenOptLevel;
  std::unique_ptr<llvm::TargetMachine> machine =
      createMachine(*target, manifest->tuned   ? Level::Default
                             : manifest->brief ? Level::None
                                               : Level::Less);
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();
  if (!manifest->brief)
    optimize(*code, *machine, manifest->tuned);
  // The back end's analyses can overflow the stack on half-optimized code.
  if (failed(checkInterruption(module.getLoc())))
    return failure();

  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  auto passes = machine->getTargetTriple().isAArch64()
                    ? std::make_unique<UnscheduledPasses>()
                    : std::make_unique<llvm::legacy::PassManager>();
  if (machine->addPassesToEmitFile(*passes, stream, nullptr, type))
    return emitError(module.getLoc(), "LLVM cannot emit code for this target");
  passes->run(*code);
  if (failed(checkInterruption(module.getLoc())))
    return failure();

  executable.code.assign(bytes.begin(), bytes.end());
  executable.architecture = machine->getTargetTriple().getArchName();
  for (StringRef feature : llvm::split(target->features, ' '))
    if (!feature.empty())
      executable.features.push_back(feature.str());
  return std::move(manifest->model);
}

FailureOr<CompiledModel> tenon::emitObject(ModuleOp module) {
  return generate(module, llvm::CodeGenFileType::ObjectFile);
}

FailureOr<CompiledModel> tenon::emitModel(ModuleOp module) {
  FailureOr<CompiledModel> model = emitObject(module);
  if (failed(model))
    return failure();
  std::vector<char> &code = model->executables.front().code;
  llvm::Expected<std::string> linked = cpu::linkSharedObject(
      StringRef(code.data(), code.size()), {"-z", "defs"});
  if (!linked)
    return emitError(module.getLoc(), "the generated code does not link: ")
           << llvm::toString(linked.takeError());
  code.assign(linked->begin(), linked->end());
  return model;
}

FailureOr<std::string> tenon::emitAssembly(ModuleOp module) {
  if (std::optional<std::string> code = codegen::readDeviceCode(module))
    return *code;
  FailureOr<CompiledModel> model =
      generate(module, llvm::CodeGenFileType::AssemblyFile);
  if (failed(model))
    return failure();
  const std::vector<char> &text = model->executables.front().code;
  return std::string(text.begin(), text.end());
}
