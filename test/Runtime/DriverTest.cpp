// Plugins' drivers of any name, partitions, and tenon::plugin::DeviceDriver.
// The runtime and the plugin are built with ThreadSanitizer.

#include "../lib/Fixtures.h"

#include "tenon/Format/ModelReader.h"
#include "tenon/RuntimeCpp.h"

#include <sys/wait.h>
#include <thread>

using namespace tenon;
using namespace tenon::test;

namespace {

using Floats = std::vector<float>;

/// y = 2 * (3 * (2 * x) + 10), by three partitions of which two are the same.
Executable partitioned(const std::string &kind) {
  Executable code = makeExecutable("device");
  code.target = kind;
  auto partition = [&](const char *name, int32_t stream, uint64_t offset) {
    return KernelSummary{.name = name,
                         .device = kind,
                         .stream = stream,
                         .entry = name,
                         .codeOffset = offset,
                         .codeSize = 2};
  };
  code.kernels = {{"upload", kind},         {"unused", "cpu"},
                  partition("slow", 1, 3),  partition("biased", 0, 1),
                  partition("again", 0, 3), {"download", "cpu"}};
  code.device = {kind, {'?', 0, 3, 0, 2}, code.weights, code.weightBytes, "0"};
  return code;
}

CompiledModel modelOf(std::vector<Executable> executables) {
  return {.inputs = {{"x", "float32", {{-1, "n"}}}},
          .outputs = {{"y", "float32", {{-1, "n"}}}},
          .executables = std::move(executables)};
}

struct Loaded {
  explicit Loaded(std::vector<Executable> executables, const char *device = "",
                  bool withPlugin = true)
      : bytes(valueOf(writeModelToMemory(modelOf(std::move(executables))))),
        model(load(device, withPlugin)) {}

  rt::Model load(const char *device, bool withPlugin) {
    const char *plugin = TENON_TEST_DRIVER;
    return rt::Model::fromMemory(bytes.data(), bytes.size(),
                                 {.size = sizeof(TenonLoadOptions),
                                  .plugins = &plugin,
                                  .pluginCount = withPlugin,
                                  .device = device});
  }
  std::string target() const { return tenon_model_target(model.get()); }
  std::string device() const { return tenon_model_device(model.get()); }
  std::string fallback() const { return tenon_model_fallback(model.get()); }

  MappedBytes bytes;
  rt::Model model;
};

Floats run(rt::Session &session, const Floats &x) {
  rt::Tensor y = session.run({{x.data(), {std::ssize(x)}}}).at(0);
  return {y.data<float>(), y.data<float>() + y.size()};
}

template <typename Body>
std::string failureOf(TenonStatus expected, Body body) {
  try {
    body();
  } catch (const rt::Error &error) {
    EXPECT_EQ(error.status(), expected);
    return error.what();
  }
  return "no error";
}

TEST(Driver, SessionsShareModulesAndWeights) {
  testing::internal::CaptureStderr();
  {
    Loaded loaded({partitioned("npu")});
    std::vector<std::jthread> threads;
    for (float value : {1.F, 2.F, 3.F, 4.F})
      threads.emplace_back([&loaded, value] {
        rt::Session session(loaded.model, 1);
        for (size_t n = 1; n <= 5; ++n)
          EXPECT_EQ(run(session, Floats(9 * n, value + n)),
                    Floats(9 * n, 12 * (value + n) + 20));
      });
  }
  // One upload for each run, and one for the weights.
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "2 modules, 21 uploads, 0 buffers left\n");
}

TEST(Driver, MayHaveStreamsOfItsOwn) {
  testing::internal::CaptureStderr();
  {
    Loaded loaded({partitioned("npu2")});
    rt::Session session(loaded.model, 1);
    EXPECT_EQ(run(session, {1, 2}), (Floats{32, 44}));
  }
  // The default stream would have called Npu::upload.
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "2 modules, 0 uploads, 0 buffers left\n");
}

TEST(Driver, IsChosenByNameAndNumber) {
  std::vector all{makeExecutable("probe"), partitioned("npu2"),
                  partitioned("npu")};
  EXPECT_EQ(Loaded(all).target(), "npu2");
  EXPECT_EQ(Loaded(all, "cpu").target(), "probe");
  EXPECT_EQ(Loaded(all, "npu").target(), "npu");
  EXPECT_EQ(Loaded(all, "npu:1").device(), "NPU 1");
  Loaded third(all, "npu:2,npu2:1,auto");
  EXPECT_EQ(third.target(), "probe");
  EXPECT_EQ(third.fallback(),
            "target 'npu' cannot run: there are two NPUs; target 'npu2' cannot "
            "run: the plugin's driver has only device 0");
  for (const char *device : {"np", "npu:", "npu:x", "npu3"})
    EXPECT_HAS(failureOf(TENON_INVALID_ARGUMENT, [&] { Loaded(all, device); }),
               "npu, npu:N, npu2, npu2:N, auto");
}

TEST(Driver, ItsPluginMayBeMissing) {
  const char *need = "target 'npu' needs the driver 'npu'; load the plugin";
  std::vector both{makeExecutable("probe"), partitioned("npu")};
  Loaded loaded(both, "", false);
  EXPECT_EQ(loaded.target(), "probe");
  EXPECT_HAS(loaded.fallback(), need);
  for (const char *device : {"npu", "npu:1"})
    EXPECT_HAS(
        failureOf(TENON_UNSUPPORTED, [&] { Loaded(both, device, false); }),
        need);
}

TEST(Driver, ReportsItsExceptions) {
  Executable wrong = partitioned("npu");
  wrong.kernels[3].codeOffset = 0;
  EXPECT_HAS(failureOf(TENON_UNSUPPORTED, [&] { Loaded({wrong}); }),
             "the device 'NPU 0' cannot load the code of kernel 'biased': this "
             "is not the NPU's code");

  Loaded loaded({partitioned("npu")});
  rt::Session session(loaded.model, 1);
  // It fails on one stream, and the download waits on the other.
  EXPECT_HAS(failureOf(TENON_RUN_FAILED, [&] { run(session, {1, -1}); }),
             "kernel 'slow': an element is negative");
  EXPECT_HAS(
      failureOf(TENON_OUT_OF_RESOURCES, [&] { run(session, Floats(1000)); }),
      "cannot allocate 16000 bytes");
  EXPECT_EQ(run(session, {1, 2}), (Floats{32, 44}));
}

TEST(Driver, PartitionsAreProfiled) {
  Loaded loaded({partitioned("npu")});
  rt::Session session(loaded.model,
                      TenonSessionOptions{sizeof(TenonSessionOptions), 1, 1});
  EXPECT_EQ(run(session, {1}), Floats{32});
  std::string names;
  for (size_t i = 0; auto *launch = tenon_session_launch(session.get(), i); ++i)
    names += joinText(
        tenon_model_kernel(loaded.model.get(), launch->kernel)->name, " ");
  EXPECT_EQ(names, "upload slow biased again download ");
  EXPECT_GE(tenon_session_kernel_seconds(session.get(), 2), 0.002);
}

TEST(Driver, IsNotCalledInAForkedProcess) {
  Loaded loaded({partitioned("npu")});
  pid_t child = fork();
  if (child == 0)
    _exit(failureOf(TENON_UNSUPPORTED, [&] {
            loaded.load("", true);
          }).find("had opened a device for npu,") == std::string::npos);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Format, RefusesAPartitionOutsideTheCode) {
  auto read = [](const Executable &code) {
    return errorOf(
        readCompiledModel(valueOf(writeModelToMemory(modelOf({code}))).view()));
  };
  const char *outside = "the code of kernel 'slow' lies outside";
  Executable code = partitioned("npu");
  EXPECT_EQ(read(code), "no error");
  for (auto [offset, size] : {std::pair<uint64_t, uint64_t>{4, 2},
                              {0, 6},
                              {UINT64_MAX, 2},
                              {2, UINT64_MAX}}) {
    code.kernels[2].codeOffset = offset;
    code.kernels[2].codeSize = size;
    EXPECT_HAS(read(code), outside);
  }
  code = partitioned("npu");
  code.device.reset();
  EXPECT_HAS(read(code), outside);
}

} // namespace
