// Loads, uses and unloads plugins within one process.

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Format/ModelWriter.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Plugin/Loader.h"
#include "tenon/Runtime.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

using namespace tenon;

namespace {

constexpr const char *addPlugin = TENON_TEST_PLUGINS "/libasan-add.so";
constexpr const char *templatePlugin =
    TENON_TEST_PLUGINS "/libasan-template.so";
constexpr const char *probePlugin = TENON_TEST_PLUGINS "/libprobe.so";
constexpr const char *futurePlugin = TENON_TEST_PLUGINS "/libfuture.so";

constexpr std::string_view addModel = R"(
  <ir_version: 8, opset_import: ["" : 17]>
  g (float[n] x) => (float[n] y) { y = Add(x, x) })";
constexpr std::string_view bothModel = R"(
  <ir_version: 8, opset_import: ["" : 17, "custom_domain" : 1]>
  g (float[n] x) => (float[n] y) {
    sum = Add(x, x)
    y = custom_domain.Template<add = 5>(sum)
  })";
constexpr std::string_view counterModel = R"(
  <ir_version: 8, opset_import: ["test" : 1]>
  g (float[n] x) => (float[n] y) { y = test.Counter<step = 10>(x) })";

bool isMapped(const char *path) {
  void *handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
  if (handle)
    dlclose(handle);
  return handle;
}

struct Compiler {
  Compiler()
      : context(createContext()),
        handler(context.get(),
                [this](Diagnostic &found) { messages += found.str() + "\n"; }) {
  }

  /// The custom ops of a model after the first stage, or -1 after an error.
  int countCustomOps(std::string_view text) const {
    OwningOpRef<ModuleOp> module = importModel(*context, {.content = text});
    std::string pipeline =
        "tenon-stage{passes={" +
        llvm::join(getScheduledPasses(Stage::BeforeInferShape,
                                      Registry::get(&*context)),
                   ",") +
        "}},tenon-infer-shapes";
    PassManager manager(context.get());
    if (!module || failed(parsePassPipeline(pipeline, manager)) ||
        failed(manager.run(*module)))
      return -1;
    int count = 0;
    module->walk([&](nn::CustomOp) { ++count; });
    return count;
  }

  MappedBytes compileToBytes(std::string_view text) const {
    FailureOr<Compilation> result =
        compile(*context, {.source = {.content = text}, .tuned = false});
    EXPECT_TRUE(succeeded(result)) << messages;
    return succeeded(result) ? std::move(*writeModelToMemory(result->model))
                             : MappedBytes();
  }

  std::unique_ptr<MLIRContext> context;
  std::string messages;
  ScopedDiagnosticHandler handler;
};

using Session = std::unique_ptr<TenonSession, void (*)(TenonSession *)>;

/// Frees the model's handle at once: its sessions must keep the plugins open.
std::vector<Session> startSessions(const MappedBytes &file,
                                   std::vector<const char *> plugins,
                                   int count) {
  TenonLoadOptions load{sizeof load, 0, plugins.data(), plugins.size()};
  TenonSessionOptions options{sizeof options, /*threads=*/2};
  TenonModel *model = nullptr;
  EXPECT_EQ(tenon_model_load_memory(file.data(), file.size(), &load, &model),
            TENON_OK)
      << tenon_last_error();
  std::vector<Session> sessions;
  for (int i = 0; i < count; ++i) {
    TenonSession *session = nullptr;
    EXPECT_EQ(tenon_session_create(model, &options, &session), TENON_OK);
    sessions.emplace_back(session, tenon_session_free);
  }
  tenon_model_free(model);
  return sessions;
}

std::vector<float> run(const Session &session, std::vector<float> values) {
  int64_t length = std::ssize(values);
  TenonTensor input{TENON_FLOAT32, 1, &length, values.data()};
  if (tenon_session_run(session.get(), &input, 1) != TENON_OK)
    return {};
  const auto *output =
      static_cast<const float *>(tenon_session_output(session.get(), 0)->data);
  return {output, output + length};
}

TEST(Plugin, LoadsAndUnloads100Times) {
  Compiler compiler;
  MappedBytes file;
  for (int round = 0; round < 100; ++round) {
    ASSERT_TRUE(
        succeeded(loadPlugins(*compiler.context, {addPlugin, templatePlugin})));
    ASSERT_EQ(compiler.countCustomOps(bothModel), 2) << compiler.messages;
    // Machine code takes most of the time, and none of the plugins' code.
    if (round % 33 == 0)
      file = compiler.compileToBytes(bothModel);
    for (const char *plugin : {addPlugin, templatePlugin})
      ASSERT_TRUE(succeeded(unloadPlugin(*compiler.context, plugin)));
    ASSERT_FALSE(isMapped(addPlugin) || isMapped(templatePlugin));
    // The built-in parser of Add is back, and all else is gone.
    ASSERT_EQ(compiler.countCustomOps(addModel), 0);
    ASSERT_EQ(compiler.countCustomOps(bothModel), -1);

    std::vector<Session> sessions =
        startSessions(file, {addPlugin, templatePlugin}, 1);
    ASSERT_EQ(run(sessions[0], {1, 2, 3}), std::vector<float>({7, 9, 11}));
    ASSERT_TRUE(isMapped(templatePlugin));
    sessions.clear();
    ASSERT_FALSE(isMapped(addPlugin) || isMapped(templatePlugin));
  }
  EXPECT_TRUE(failed(unloadPlugin(*compiler.context, addPlugin)));
}

TEST(Plugin, ContextsShareNothing) {
  Compiler first, second;
  ASSERT_TRUE(succeeded(loadPlugins(*first.context, {addPlugin})));
  ASSERT_TRUE(succeeded(loadPlugins(*second.context, {templatePlugin})));
  EXPECT_EQ(first.countCustomOps(addModel), 1);
  EXPECT_EQ(first.countCustomOps(bothModel), -1);
  EXPECT_EQ(second.countCustomOps(addModel), 0);
  EXPECT_EQ(second.countCustomOps(bothModel), 1);

  // One library in both: each context unloads only its own.
  ASSERT_TRUE(succeeded(loadPlugins(*second.context, {addPlugin})));
  ASSERT_TRUE(succeeded(unloadPlugin(*first.context, addPlugin)));
  EXPECT_EQ(first.countCustomOps(addModel), 0);
  EXPECT_EQ(second.countCustomOps(bothModel), 2);
}

TEST(Plugin, FailedLoadLeavesNothing) {
  Compiler compiler;
  EXPECT_TRUE(
      failed(loadPlugins(*compiler.context, {addPlugin, futurePlugin})));
  EXPECT_FALSE(isMapped(addPlugin));
  EXPECT_EQ(compiler.countCustomOps(addModel), 0);
}

TEST(Plugin, EachSessionHasItsOwnState) {
  Compiler compiler;
  ASSERT_TRUE(succeeded(loadPlugins(*compiler.context, {probePlugin})));
  MappedBytes file = compiler.compileToBytes(counterModel);
  std::vector<Session> sessions = startSessions(file, {probePlugin}, 2);
  EXPECT_EQ(run(sessions[0], {1}), std::vector<float>{11});
  EXPECT_EQ(run(sessions[0], {1}), std::vector<float>{21});
  EXPECT_EQ(run(sessions[1], {1}), std::vector<float>{11});
  // The kernel refuses this input, and the session stays usable.
  EXPECT_TRUE(run(sessions[0], {-1}).empty());
  EXPECT_EQ(run(sessions[0], {1}), std::vector<float>{31});
}

} // namespace
