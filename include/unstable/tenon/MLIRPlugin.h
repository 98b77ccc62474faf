// The entry point of a plugin that is written against MLIR and Tenon's C++:
//
//   TENON_MLIR_PLUGIN(plugin) {
//     plugin.dialects.insert<MyDialect>();
//     plugin.addPass<MyLowering>();
//     plugin.schedule(tenon::Stage::AfterOptimize, "my-lowering");
//   }
//
// Such a plugin works only with the versions of Tenon and LLVM that it was
// built for. One that needs no dialect is better written with tenon/Plugin.h.

#ifndef TENON_MLIRPLUGIN_H
#define TENON_MLIRPLUGIN_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Emitter.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Registry/Stage.h"
#include "tenon/Registry/Tolerance.h"
#include "llvm/Config/llvm-config.h"

namespace tenon {

/// All that an MLIR plugin adds to a compiler context.
struct MLIRPlugin {
  /// Lets pipelines name the pass by its argument.
  template <typename PassType>
  void addPass() {
    passes.emplace_back([] { return std::make_unique<PassType>(); });
  }
  /// Runs the pass of that name in every compilation.
  void schedule(Stage stage, StringRef pass) {
    scheduled.push_back({getStageName(stage).str(), pass.str()});
  }
  void addFusion(Fusion fusion) { fusions.push_back(std::move(fusion)); }
  void addNodeParser(NodeParser parser) {
    nodeParsers.push_back(std::move(parser));
  }
  /// tenon/Target/CPU and tenon/Target/GPU have the builders.
  void addEmitter(CPUEmitter emitter) {
    cpuEmitters.push_back(std::move(emitter));
  }
  void addGPUEmitter(GPUEmitter emitter) {
    gpuEmitters.push_back(std::move(emitter));
  }
  void addBackend(Backend backend) { backends.push_back(std::move(backend)); }

  DialectRegistry dialects;
  std::vector<PassAllocatorFunction> passes;
  std::vector<ScheduledPass> scheduled;
  std::vector<Fusion> fusions;
  std::vector<NodeParser> nodeParsers;
  std::vector<CPUEmitter> cpuEmitters;
  std::vector<GPUEmitter> gpuEmitters;
  std::vector<Backend> backends;
};

} // namespace tenon

/// The CMake package defines TENON_VERSION.
#define TENON_MLIR_BUILD "Tenon " TENON_VERSION " and LLVM " LLVM_VERSION_STRING

/// The loader reads the text from the file before it runs any code of it.
#define TENON_MLIR_PLUGIN(plugin)                                              \
  extern "C" [[gnu::visibility("default"), gnu::section(".tenon.mlir")]]       \
  const char tenon_mlir_plugin_build[] = TENON_MLIR_BUILD;                     \
  extern "C" [[gnu::visibility("default")]] void tenon_mlir_plugin_register(   \
      ::tenon::MLIRPlugin &plugin)

#endif // TENON_MLIRPLUGIN_H
