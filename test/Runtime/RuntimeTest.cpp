// The file format, the C interface and the thread pool.

#include "Fixtures.h"

#include "Runtime/ThreadPool.h"
#include "tenon/Format/Checksum.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Format/ModelReader.h"
#include "tenon/Runtime.h"

#include <fstream>
#include <latch>
#include <mutex>
#include <sys/wait.h>
#include <thread>

using namespace tenon;
using namespace tenon::test;
using namespace std::chrono_literals;

static thread_local size_t allocationCount = 0;

void *operator new(size_t size, const std::nothrow_t &) noexcept {
  ++allocationCount;
  return std::malloc(size);
}
void *operator new(size_t size) {
  if (void *memory = operator new(size, std::nothrow))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace {

using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

std::string bytesOf(const CompiledModel &model) {
  return std::string(valueOf(writeModelToMemory(model)).view());
}

TenonStatus statusOfLoading(std::string_view bytes, bool skipWeights = false) {
  TenonLoadOptions options{sizeof options, skipWeights};
  TenonModel *model = nullptr;
  TenonStatus status =
      tenon_model_load_memory(bytes.data(), bytes.size(), &options, &model);
  EXPECT_EQ(model != nullptr, status == TENON_OK);
  tenon_model_free(model);
  return status;
}

Preamble &preambleOf(std::string &bytes) {
  return *reinterpret_cast<Preamble *>(bytes.data());
}

/// Makes the header's checksum right again, as a faulty writer would.
void reseal(std::string &bytes) {
  preambleOf(bytes).headerChecksum =
      computeHeaderChecksum(bytes.substr(0, preambleOf(bytes).headerBytes));
}

void require(TenonStatus status) {
  if (status != TENON_OK)
    throw std::runtime_error(tenon_last_error());
}

Floats runLookup(TenonSession *session, const Floats &x,
                 const Integers &index) {
  int64_t shape[] = {std::ssize(index), 2};
  TenonTensor inputs[] = {{TENON_FLOAT32, 2, shape, x.data()},
                          {TENON_INT64, 1, shape, index.data()}};
  require(tenon_session_run(session, inputs, 2));
  const TenonTensor &y = *tenon_session_output(session, 0);
  const auto *data = static_cast<const float *>(y.data);
  return {data, data + y.shape[0] * y.shape[1]};
}

struct Loaded {
  explicit Loaded(const CompiledModel &source = lookupModel(),
                  int64_t threads = 2)
      : bytes(valueOf(writeModelToMemory(source))) {
    require(
        tenon_model_load_memory(bytes.data(), bytes.size(), nullptr, &model));
    TenonSessionOptions options{sizeof options, threads, /*profile=*/1};
    require(tenon_session_create(model, &options, &session));
  }
  ~Loaded() {
    tenon_model_free(model);
    tenon_session_free(session);
  }

  Floats run(const Floats &x, const Integers &index) const {
    return runLookup(session, x, index);
  }

  std::string failure(TenonStatus expected,
                      const std::vector<TenonTensor> &inputs) const {
    EXPECT_EQ(tenon_session_run(session, inputs.data(), inputs.size()),
              expected);
    EXPECT_EQ(tenon_session_output(session, 0), nullptr);
    return tenon_last_error();
  }

  MappedBytes bytes;
  TenonModel *model = nullptr;
  TenonSession *session = nullptr;
};

TEST(Checksum, MatchesPublishedValues) {
  // The usual check value, and two from RFC 3720.
  for (auto checksum : {crc32c, crc32cPortable}) {
    EXPECT_EQ(checksum("123456789", 0), 0xE3069283);
    EXPECT_EQ(checksum(std::string(32, '\0'), 0), 0x8A9136AA);
    EXPECT_EQ(checksum(std::string(32, '\xFF'), 0), 0x62A8AB43);
  }
}

TEST(Checksum, LongInputsAgreeHoweverTheyAreCut) {
  std::string bytes(400'003, 0);
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>(i * i / 7);
  for (size_t cut : {0, 1, 98'303, 98'304, 200'001})
    EXPECT_EQ(crc32c(bytes.substr(cut), crc32c(bytes.substr(0, cut))),
              crc32cPortable(bytes));
}

TEST(Format, KeepsEverythingAndGivesTheSameBytes) {
  CompiledModel model = lookupModel();
  model.executables.push_back(makeExecutable("triple"));
  model.executables[1].features = {"avx2", "fma"};
  model.executables[1].arenaBytes = 0;
  std::string bytes = bytesOf(model);
  EXPECT_TRUE(looksLikeTenonFile(bytes));

  CompiledModel read = valueOf(readCompiledModel(bytes));
  EXPECT_EQ(read.inputs[0].shape[0].name, "rows");
  EXPECT_EQ(read.inputs[0].shape[1].size, 2);
  EXPECT_EQ(read.outputs[1].dtype, "int64");
  EXPECT_EQ(read.ops, model.ops);
  EXPECT_EQ(read.fusions, model.fusions);
  EXPECT_EQ(read.options, "pipeline");
  EXPECT_EQ(read.executables[0].arenaBytes, std::nullopt);
  const Executable &second = read.executables[1];
  EXPECT_EQ(second.arenaBytes, 0U);
  EXPECT_EQ(second.arenaFormula, "4 * rows");
  EXPECT_EQ(second.features, model.executables[1].features);
  EXPECT_EQ(second.code, model.executables[1].code);
  EXPECT_EQ(second.kernels[1].stream, 1);
  EXPECT_EQ(second.kernels[1].nodes, (std::vector<std::string>{"mul", "add"}));
  EXPECT_EQ((second.weights[0].bytes.data() - bytes.data()) % 64, 0);
  Floats weights(25);
  std::ranges::copy(Floats{10, 20, 30, 40}, &weights[16]);
  EXPECT_EQ(elementsOf<float>(second.weights[0].bytes), weights);

  Scratch scratch;
  valueOf(writeModelFile(read, scratch.path("m")));
  EXPECT_EQ(contentsOf(scratch.path("m")), bytes);
}

TEST(Format, RefusesMisplacedWeights) {
  CompiledModel model = lookupModel();
  Executable &executable = model.executables[0];
  executable.weightBytes = 79;
  EXPECT_HAS(errorOf(writeModelToMemory(model)), "at offset 64");
  executable.weightBytes = 100;
  executable.weights.push_back({72, executable.weights[0].bytes});
  EXPECT_HAS(errorOf(writeModelToMemory(model)), "at offset 72");
}

TEST(Format, NoticesDamageToAnyByte) {
  std::string bytes = bytesOf(lookupModel());
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] ^= 0x40;
    ASSERT_EQ(statusOfLoading(bytes), TENON_INVALID_MODEL) << i;
    bool inWeights = i >= bytes.size() - 128;
    ASSERT_EQ(statusOfLoading(bytes, true) == TENON_OK, inWeights) << i;
    bytes[i] ^= 0x40;
  }
}

TEST(Format, NoticesAnyWrongLength) {
  std::string bytes = bytesOf(lookupModel());
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_EQ(statusOfLoading(bytes.substr(0, size)), TENON_INVALID_MODEL);
    if (size >= 8)
      EXPECT_HAS(tenon_last_error(), "truncated");
  }
  EXPECT_EQ(statusOfLoading(bytes + '\0'), TENON_INVALID_MODEL);
}

TEST(Format, VerifiesAHeaderWhoseChecksumIsRight) {
  const std::string sound = bytesOf(lookupModel());
  std::string bytes = sound, messages;
  size_t headerBytes = preambleOf(bytes).headerBytes;
  for (size_t i = sizeof(Preamble); i < headerBytes; ++i)
    for (char value : {'\x01', '\x80', '\xFF'}) {
      bytes = sound;
      bytes[i] = value;
      reseal(bytes);
      messages += errorOf(readCompiledModel(bytes));
    }
  EXPECT_HAS(messages, "does not follow the schema");
  EXPECT_HAS(messages, "the segment of its code is misplaced");
  EXPECT_HAS(messages, "the segment of its weights is misplaced");
  EXPECT_HAS(messages, "'x' has an impossible shape");
}

TEST(Load, RefusesWhatALaterReleaseWrote) {
  std::string bytes = bytesOf(lookupModel());
  preambleOf(bytes).version = formatVersion + 1;
  reseal(bytes);
  EXPECT_EQ(statusOfLoading(bytes), TENON_UNSUPPORTED);
  EXPECT_HAS(tenon_last_error(), "format version 2");

  EXPECT_EQ(statusOfLoading(bytesOf(lookupModel("future"))), TENON_UNSUPPORTED);
  EXPECT_HAS(tenon_last_error(), "needs a newer runtime");

  CompiledModel model = lookupModel();
  model.outputs[0].dtype = "float4";
  EXPECT_EQ(statusOfLoading(bytesOf(model)), TENON_UNSUPPORTED);
  EXPECT_HAS(tenon_last_error(), "'y' has type float4");
}

TEST(Load, PicksTheBestExecutableThatCanRun) {
  CompiledModel model = lookupModel("future");
  model.executables[0].features = {"avx9000", "amx9000"};
  model.executables.push_back(makeExecutable("probe"));
  model.executables[1].architecture = "riscv64";
  EXPECT_EQ(statusOfLoading(bytesOf(model)), TENON_UNSUPPORTED);
  EXPECT_HAS(tenon_last_error(), "target 'future' needs avx9000, amx9000; "
                                 "target 'probe' needs the riscv64");

  model.executables.push_back(makeExecutable("double"));
  model.executables.push_back(makeExecutable("triple"));
  model.executables[3].features = {
      model.executables[3].architecture == "x86_64" ? "sse2" : "neon"};
  Loaded loaded(model);
  EXPECT_STREQ(tenon_model_target(loaded.model), "triple");
  EXPECT_EQ(loaded.run({1, 2}, {0}), (Floats{13, 16}));
}

#ifdef __x86_64__
TEST(Host, FeaturesAgreeWithTheCompilersOwnDetection) {
#define EXPECT_FEATURE(NAME)                                                   \
  EXPECT_EQ(core::hostHasFeature(NAME), __builtin_cpu_supports(NAME)) << NAME
  EXPECT_FEATURE("sse3");
  EXPECT_FEATURE("ssse3");
  EXPECT_FEATURE("sse4.1");
  EXPECT_FEATURE("sse4.2");
  EXPECT_FEATURE("popcnt");
  EXPECT_FEATURE("avx");
  EXPECT_FEATURE("avx2");
  EXPECT_FEATURE("fma");
  EXPECT_FEATURE("f16c");
  EXPECT_FEATURE("bmi");
  EXPECT_FEATURE("bmi2");
  EXPECT_FEATURE("lzcnt");
  EXPECT_FEATURE("movbe");
  EXPECT_FEATURE("avx512f");
  EXPECT_FEATURE("avx512vl");
  EXPECT_FEATURE("avx512bw");
  EXPECT_FEATURE("avx512dq");
  EXPECT_FEATURE("avx512cd");
  EXPECT_FEATURE("avx512vnni");
  EXPECT_FEATURE("avxvnni");
  EXPECT_FEATURE("avx512bf16");
  EXPECT_FEATURE("amx-tile");
  EXPECT_FEATURE("amx-int8");
  EXPECT_FEATURE("amx-bf16");
  for (const char *other : {"", "avx512", "AVX2", "neon", "bf16"})
    EXPECT_FALSE(core::hostHasFeature(other)) << other;
}

TEST(Host, RanksFeatureSetsThatAreNotNested) {
  auto rank = [](std::initializer_list<const char *> features) {
    uint64_t all = 0;
    for (const char *feature : features)
      all |= core::rankFeature(feature);
    return all;
  };
  EXPECT_GT(rank({"avx2", "avxvnni"}), rank({"avx2"}));
  EXPECT_GT(rank({"avx512f"}), rank({"avx", "avx2", "fma", "avxvnni"}));
  EXPECT_GT(rank({"avx512f", "avxvnni"}), rank({"avx512f"}));
  EXPECT_GT(rank({"amx-tile", "amx-int8"}),
            rank({"avx512f", "avx512vnni", "avx512bf16"}));
}

TEST(Load, PrefersTheMostValuableFeatureToTheMostFeatures) {
  CompiledModel model = lookupModel("double");
  model.executables[0].features = {"sse", "sse2", "sse3"};
  model.executables.push_back(makeExecutable("triple"));
  model.executables[1].features = {"sse4.2"};
  for (int order = 0; order < 2; ++order) {
    EXPECT_STREQ(tenon_model_target(Loaded(model).model), "triple");
    std::ranges::reverse(model.executables);
  }
  model.executables[1].features.emplace_back("avx9000");
  Loaded loaded(model);
  EXPECT_STREQ(tenon_model_target(loaded.model), "double");
  EXPECT_STREQ(tenon_model_fallback(loaded.model),
               "target 'triple' needs avx9000");
}
#endif

TEST(Host, OffersMathAndNothingElse) {
  using core::findHostSymbol;
  auto roundEven =
      reinterpret_cast<float (*)(float)>(findHostSymbol("roundevenf"));
  auto power =
      reinterpret_cast<double (*)(double, double)>(findHostSymbol("pow"));
  EXPECT_EQ(roundEven(2.5F), 2);
  EXPECT_EQ(roundEven(3.5F), 4);
  EXPECT_EQ(power(2, 10), 1024);
  EXPECT_EQ(findHostSymbol("malloc"), nullptr);
}

TEST(Load, ModelsKeepTheirOwnCodeAndLeakNoDescriptor) {
  auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"),
                         {});
  };
  ptrdiff_t before = descriptors();
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(Loaded(lookupModel("triple")).run({1, 2}, {0}), (Floats{13, 16}));
    Loaded first(lookupModel("double")), second(lookupModel("triple"));
    EXPECT_EQ(first.run({1, 2}, {0}), (Floats{12, 14}));
    EXPECT_EQ(second.run({1, 2}, {0}), (Floats{13, 16}));
  }
  EXPECT_EQ(descriptors(), before);
}

TEST(Load, FromAFileOrUnalignedMemory) {
  Scratch scratch;
  std::string path = scratch.path("m"), shifted = " " + bytesOf(lookupModel());
  TenonModel *models[2] = {};
  EXPECT_EQ(tenon_model_load_file(path.c_str(), nullptr, &models[0]),
            TENON_INVALID_MODEL);
  EXPECT_HAS(tenon_last_error(), "No such file");
  valueOf(writeModelFile(lookupModel(), path));
  require(tenon_model_load_file(path.c_str(), nullptr, &models[0]));
  scratch.write("m", "replaced while it is loaded");
  require(tenon_model_load_memory(&shifted[1], shifted.size() - 1, nullptr,
                                  &models[1]));
  for (TenonModel *model : models) {
    TenonSession *session = nullptr;
    require(tenon_session_create(model, nullptr, &session));
    tenon_model_free(model);
    EXPECT_EQ(tenon_session_threads(session), core::availableCpus());
    EXPECT_EQ(runLookup(session, {1, 2}, {3}), (Floats{42, 44}));
    tenon_session_free(session);
  }
}

TEST(Load, AFileIsACopyUnlessItIsMapped) {
  for (int64_t mapFile : {0, 1}) {
    Scratch scratch;
    std::string bytes = bytesOf(lookupModel()),
                path = scratch.write("m", bytes);
    TenonLoadOptions options{.size = sizeof options, .mapFile = mapFile};
    TenonModel *model = nullptr;
    TenonSession *session = nullptr;
    require(tenon_model_load_file(path.c_str(), &options, &model));
    require(tenon_session_create(model, nullptr, &session));
    std::ofstream(path) << std::string(bytes.size(), '\0');
    EXPECT_EQ(runLookup(session, {1, 2}, {3}),
              (mapFile ? Floats{2, 4} : Floats{42, 44}));
    tenon_session_free(session);
    tenon_model_free(model);
  }
}

TEST(Load, RefusesCodeThatIsCutShort) {
  for (size_t size : {0, 3, 63, 64, 200, 1000}) {
    CompiledModel model = lookupModel();
    model.executables[0].code.resize(size);
    EXPECT_EQ(statusOfLoading(bytesOf(model)), TENON_UNSUPPORTED);
    EXPECT_HAS(tenon_last_error(), "cannot load the model's code");
  }
}

TEST(Session, CancelsCodeOfTheFirstHostTable) {
  Loaded loaded;
  int64_t shape[] = {1, 2}, index = 0;
  float x[] = {1, 2};
  TenonTensor inputs[] = {{TENON_FLOAT32, 2, shape, x},
                          {TENON_INT64, 1, shape, &index}};
  auto countDown = [](void *left) -> int {
    return --*static_cast<int *>(left) < 0;
  };
  // One slot and two kernels.
  for (int polls = 0; polls <= 3; ++polls) {
    int left = polls;
    EXPECT_EQ(tenon_session_run_cancellable(loaded.session, inputs, 2,
                                            countDown, &left),
              polls < 3 ? TENON_CANCELLED : TENON_OK);
    EXPECT_EQ(loaded.run({1, 2}, {0}), (Floats{12, 14}));
  }
}

TEST(Session, OptionsMayBeOlderOrNewer) {
  Loaded loaded;
  struct {
    TenonSessionOptions known;
    int64_t added;
  } options{{sizeof options, 3}, 0};
  auto create = [&](TenonStatus expected) {
    TenonSession *session = nullptr;
    EXPECT_EQ(tenon_session_create(loaded.model, &options.known, &session),
              expected);
    size_t threads = tenon_session_threads(session);
    tenon_session_free(session);
    return threads;
  };
  EXPECT_EQ(create(TENON_OK), 3U);
  options.added = 1;
  create(TENON_UNSUPPORTED);
  options.known = {sizeof options.known, -1};
  create(TENON_INVALID_ARGUMENT);
  options.known.size = sizeof(size_t);
  EXPECT_EQ(create(TENON_OK), core::availableCpus());
  options.known.size = 0;
  create(TENON_INVALID_ARGUMENT);
}

TEST(Session, DescribesItsModelAndRunsAnySize) {
  Loaded loaded;
  ASSERT_EQ(tenon_model_input_count(loaded.model), 2U);
  const TenonTensorInfo &x = *tenon_model_input(loaded.model, 0);
  EXPECT_STREQ(x.name, "x");
  EXPECT_EQ(Integers(x.shape, x.shape + x.rank), (Integers{-1, 2}));
  EXPECT_STREQ(x.symbols[0], "rows");
  EXPECT_EQ(tenon_model_output(loaded.model, 1)->dtype, TENON_INT64);
  EXPECT_EQ(tenon_model_output(loaded.model, 2), nullptr);
  EXPECT_STREQ(tenon_model_kernel(loaded.model, 1)->nodes[1], "add");

  EXPECT_EQ(loaded.run({}, {}), Floats{});
  EXPECT_EQ(loaded.run({1, 2, 3, 4}, {0, 3}), (Floats{16, 18, 42, 44}));
  // Large enough for huge pages.
  EXPECT_TRUE(loaded.run(Floats(1'200'002, 1), Integers(600'001, 1)) ==
              Floats(1'200'002, 22));
  EXPECT_GT(tenon_session_kernel_seconds(loaded.session, 1), 0);
}

TEST(Session, ReusesMemoryButNeverThatOfAnInput) {
  Loaded loaded(lookupModel(), 1);
  Floats x = {1, 2, 3, 4};
  int64_t shape[] = {2, 2}, index[] = {0, 0};
  TenonTensor inputs[] = {{TENON_FLOAT32, 2, shape, x.data()},
                          {TENON_INT64, 1, shape, index}};
  require(tenon_session_run(loaded.session, inputs, 2));
  const TenonTensor *y = tenon_session_output(loaded.session, 0);
  const void *address = y->data;
  size_t before = allocationCount;
  require(tenon_session_run(loaded.session, inputs, 2));
  EXPECT_EQ(allocationCount, before);
  EXPECT_EQ(y->data, address);

  inputs[0] = *y;
  require(tenon_session_run(loaded.session, inputs, 2));
  EXPECT_EQ(elementsOf<float>({static_cast<const char *>(y->data), 16}),
            (Floats{34, 38, 42, 46}));
}

TEST(Session, RefusesWrongInputs) {
  Loaded loaded;
  int64_t zeros[8] = {}, two[] = {2, 2}, three[] = {3, 3},
          huge[] = {INT64_MAX, 2}, negative[] = {-1, 2};
  TenonTensor x{TENON_FLOAT32, 2, two, zeros},
      index{TENON_INT64, 1, two, zeros};
  auto refusal = [&](TenonTensor first, TenonTensor second) {
    return loaded.failure(TENON_INVALID_ARGUMENT, {first, second});
  };
  EXPECT_EQ(loaded.failure(TENON_INVALID_ARGUMENT, {x}),
            "the model takes 2 inputs, but got 1");
  EXPECT_EQ(refusal(index, x),
            "input 'x' has type int64, but the model expects float32");
  EXPECT_EQ(refusal({TENON_FLOAT32, 2, three, zeros}, index),
            "input 'x' has shape 3x3, but the model expects rows x 2");
  EXPECT_EQ(refusal(x, {TENON_INT64, 0, nullptr, zeros}),
            "input 'index' has shape scalar, but the model expects rows");
  EXPECT_EQ(refusal(x, {TENON_INT64, 1, three, zeros}),
            "input 'index' has shape 3 (rows = 3), but input 'x' has shape "
            "2x2 (rows = 2)");
  EXPECT_HAS(refusal({TENON_FLOAT32, 2, huge, zeros}, index), "too large");
  EXPECT_HAS(refusal({TENON_FLOAT32, 2, negative, zeros}, index), "-1 x 2");
  EXPECT_HAS(refusal({TENON_FLOAT32, 2, two, nullptr}, index), "null pointer");
  EXPECT_HAS(refusal({TENON_FLOAT32, 2, nullptr, zeros}, index), "null shape");
  EXPECT_HAS(refusal({99, 2, two, zeros}, index), "type number 99");
  x.data = reinterpret_cast<char *>(zeros) + 1;
  EXPECT_HAS(refusal(x, index), "not aligned to 4 bytes");
  EXPECT_EQ(tenon_session_run(nullptr, &x, 1), TENON_INVALID_ARGUMENT);
}

TEST(Session, ReportsAFailedCheckAndRunsAgain) {
  Loaded loaded;
  int64_t shape[] = {3, 2}, data[] = {0, 0, 4};
  EXPECT_EQ(loaded.failure(TENON_RUN_FAILED, {{TENON_FLOAT32, 2, shape, data},
                                              {TENON_INT64, 1, shape, data}}),
            "node 'g{0}': one of 3 indices is not below 4");
  EXPECT_EQ(loaded.run({1, 2}, {1}), (Floats{22, 24}));
}

TEST(Session, ReportsImpossibleRequests) {
  Loaded loaded({.inputs = {{"request", "int64", {{2}}}},
                 .outputs = {{"y", "float32", {{-1}}}},
                 .executables = {makeExecutable("probe")}});
  auto request = [&](int64_t kind, int64_t size, TenonStatus expected) {
    int64_t shape = 2, data[] = {kind, size};
    return loaded.failure(expected, {{TENON_INT64, 1, &shape, data}});
  };
  for (int64_t kind : {0, 1}) {
    EXPECT_HAS(request(kind, -1, TENON_RUN_FAILED), "negative size");
    EXPECT_HAS(request(kind, INT64_MAX, TENON_OUT_OF_RESOURCES), "memory");
    EXPECT_HAS(request(kind, 0, TENON_RUN_FAILED), "not compute output 'y'");
  }
  for (int64_t extent : {int64_t{-1}, INT64_MAX / 2})
    EXPECT_HAS(request(2, extent, TENON_RUN_FAILED), "impossible shape");
  EXPECT_HAS(request(3, 7, TENON_RUN_FAILED), "status 7");
}

TEST(Session, SeveralShareOneModel) {
  Loaded loaded;
  std::vector<std::jthread> threads;
  for (float value : {1.F, 2.F, 3.F, 4.F})
    threads.emplace_back([&loaded, value] {
      TenonSession *session = nullptr;
      require(tenon_session_create(loaded.model, nullptr, &session));
      for (int i = 0; i < 50; ++i)
        EXPECT_EQ(runLookup(session, Floats(200, value), Integers(100, 0)),
                  Floats(200, 2 * value + 10));
      tenon_session_free(session);
    });
}

/// Runs `body(begin, end)` as a kernel.
template <typename Body>
int32_t launch(runtime::ThreadPool &pool, int64_t tasks, Body body) {
  return pool.run(
      [](const int64_t *args, int64_t begin, int64_t end, void *) -> int32_t {
        return (*reinterpret_cast<const Body *>(args))(begin, end);
      },
      reinterpret_cast<const int64_t *>(&body), tasks);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (size_t threads : {1, 2, 3, 8}) {
    runtime::ThreadPool pool(threads);
    valueOf(pool.start());
    for (int64_t round = 0; round < 2000; ++round) {
      std::vector<int> counts(round * 7 % 300);
      launch(pool, std::ssize(counts), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          ++counts[i];
        return 0;
      });
      ASSERT_EQ(std::ranges::count(counts, 1), std::ssize(counts));
    }
    std::atomic<int64_t> total = 0;
    EXPECT_EQ(launch(pool, INT64_MAX,
                     [&](int64_t begin, int64_t end) {
                       total += end - begin;
                       return end == INT64_MAX ? 5 : 0;
                     }),
              5);
    EXPECT_EQ(total, INT64_MAX);
    EXPECT_EQ(launch(pool, 9, [](int64_t, int64_t) { return 0; }), 0);
  }
}

TEST(ThreadPool, TheCallerTakesOverFromWorkersThatNeverCome) {
  runtime::ThreadPool unstarted(4);
  int64_t total = 0;
  launch(unstarted, 1000, [&](int64_t begin, int64_t end) {
    total += end - begin;
    return 0;
  });
  EXPECT_EQ(total, 1000);
}

TEST(ThreadPool, SharesAreEvenAndInOrder) {
  runtime::ThreadPool pool(4);
  valueOf(pool.start());
  std::map<std::thread::id, int64_t> places;
  for (int64_t tasks : {4, 200, 4000}) {
    std::mutex mutex;
    std::map<std::thread::id, int64_t> starts;
    std::latch allStarted(4);
    launch(pool, tasks, [&](int64_t begin, int64_t) {
      std::unique_lock lock(mutex);
      bool isFirst = starts.emplace(std::this_thread::get_id(), begin).second;
      lock.unlock();
      if (isFirst)
        allStarted.arrive_and_wait();
      return 0;
    });
    for (auto [thread, start] : starts) {
      int64_t place = places.emplace(thread, start).first->second;
      EXPECT_EQ(start, place * tasks / 4);
    }
  }
}

TEST(ThreadPool, StartsNewWorkersAfterAFork) {
  runtime::ThreadPool pool(3);
  valueOf(pool.start());
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    launch(pool, 3, [](int64_t, int64_t) { return 0; });
    std::latch allThree(3);
    launch(pool, 3, [&](int64_t, int64_t) {
      allThree.arrive_and_wait();
      return 0;
    });
    pool.stop();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ThreadPool, AnIdlePoolUsesNoTime) {
  runtime::ThreadPool pool(2);
  valueOf(pool.start());
  launch(pool, 2, [](int64_t, int64_t) { return 0; });
  std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(Host, TheQuotaIsTheLeastOfAllEnclosingGroups) {
  Scratch root;
  auto write = [&](const std::string &name, std::string_view text) {
    std::filesystem::create_directories(
        std::filesystem::path(root.path(name)).parent_path());
    root.write(name, text);
  };
  auto quota = [&] { return core::cpuQuota(root.path("").c_str()); };
  EXPECT_EQ(quota(), SIZE_MAX);
  write("proc/self/cgroup",
        "3:cpuset:/other\n2:cpu,cpuacct:/box/job\n0::/a/b\n");
  write("proc/self/mountinfo",
        "29 1 0:25 / / rw - overlay overlay " + std::string(9000, 'x') +
            "\n"
            "30 1 0:26 / /two rw shared:4 - cgroup2 cgroup2 rw\n"
            "31 1 0:27 /box /one rw - cgroup cgroup rw,cpu,cpuacct\n");
  write("two/a/b/cpu.max", "max 100000\n");
  write("one/job/cpu.cfs_quota_us", "-1\n");
  write("one/job/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(quota(), SIZE_MAX);
  write("two/a/b/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 8U);
  write("two/a/cpu.max", "450000 100000\n");
  EXPECT_EQ(quota(), 5U);
  write("one/job/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(quota(), 3U);
  write("two/cpu.max", "1000 100000\n");
  EXPECT_EQ(quota(), 1U);
}

TEST(ThreadPool, WakesSleepingWorkersAndWaitsForThem) {
  runtime::ThreadPool pool(3);
  valueOf(pool.start());
  std::thread::id caller = std::this_thread::get_id();
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(10ms);
    std::atomic<int> arrived = 0, met = 0;
    launch(pool, 3, [&](int64_t, int64_t) {
      ++arrived;
      for (int i = 0; arrived < 3 && i < 10'000; ++i)
        std::this_thread::sleep_for(1ms);
      if (std::this_thread::get_id() != caller)
        std::this_thread::sleep_for(10ms);
      met += arrived == 3;
      return 0;
    });
    EXPECT_EQ(met, 3);
  }
}

} // namespace
