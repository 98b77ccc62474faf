// The flag parser, and the `run` and `bench` commands.

#include "Fixtures.h"

#include "tenon/Runner/Main.h"
#include "tenon/Runner/RunCommands.h"

#include <unistd.h>

using namespace tenon;
using namespace tenon::cli;
using namespace tenon::test;
using namespace std::string_literals;

namespace {

using Words = std::vector<std::string>;

struct Printed {
  int status;
  std::string out, err;
};

template <typename Body>
Printed capture(Body body) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  int status = body();
  return {status, testing::internal::GetCapturedStdout(),
          testing::internal::GetCapturedStderr()};
}

TEST(Flags, TakeValuesInEachForm) {
  RunOptions options;
  bool plain = false;
  Command command = runCommand("tool", options);
  command.flags.push_back({"-O0", "", "", setTrue(plain)});
  ParsedArguments parsed =
      parseArguments(command, Words{"--input", "a", "m", "--input=x=b", "c",
                                    "-O0", "--threads=3", "--output-dir", "-",
                                    "--output-format", "pb"});
  EXPECT_EQ(parsed.exitStatus, std::nullopt);
  EXPECT_EQ(parsed.operands, Words{"m"});
  EXPECT_EQ(options.inputs, (Words{"a", "x=b", "c"}));
  EXPECT_EQ(options.threads, 3);
  EXPECT_EQ(options.outputDir, "-");
  EXPECT_EQ(options.outputFormat, TensorFormat::Pb);
  EXPECT_TRUE(plain);

  EXPECT_EQ(parseArguments({.operands = {"[TARGET...]"}},
                           Words{"a", "--", "--help", "-b"})
                .operands,
            (Words{"a", "--help", "-b"}));
}

TEST(Flags, RefuseWrongUsage) {
  for (const auto &[words, message] : std::map<Words, std::string>{
           {{}, "MODEL is missing"},
           {{"m", "n"}, "unexpected argument 'n'"},
           {{"m", "--thread=1"},
            "unknown flag '--thread'; did you mean '--threads'?"},
           {{"m", "--banana"}, "unknown flag '--banana'\n"},
           {{"m", "--runs"}, "--runs needs a value"},
           {{"m", "--input", "--json"}, "--input needs a value"},
           {{"m", "--json=1"}, "--json takes no value"},
           {{"m", "--runs=1", "--runs=2"}, "--runs is given more than once"},
           {{"m", "--runs", "-1"}, "--runs: expected a whole number from 1"},
           {{"m", "--runs=2x"}, "--runs: expected a whole number"},
           {{"m", "--threads=1025"}, "--threads: expected a whole number"}}) {
    Printed printed = capture([&] {
      BenchOptions options;
      return parseArguments(benchCommand("tool", options), words)
          .exitStatus.value_or(-1);
    });
    EXPECT_EQ(printed.status, exitUsage);
    EXPECT_HAS(printed.err, "tool: error: " + message);
  }
}

TEST(Flags, UnescapeNames) {
  EXPECT_EQ(splitNames(R"(a\,b,c\=d,e\f,)"), (Words{"a,b", "c=d", "e\\f", ""}));
  Assignment named = splitAssignment(R"(a\=b\,c=d=e\,)");
  EXPECT_EQ(named.name, "a=b,c");
  EXPECT_EQ(named.value, R"(d=e\,)");
  EXPECT_EQ(splitAssignment("a.npy").name, std::nullopt);
  EXPECT_EQ(splitAssignment("a.npy").value, "a.npy");
}

TEST(Flags, QuoteJson) {
  EXPECT_EQ(quoteJson("a\"\\\n\x1F\0é😀"s), R"("a\"\\\u000a\u001f\u0000é😀")");
  // An overlong form, a surrogate and a character that is cut short.
  EXPECT_EQ(quoteJson("\xC0\x80 \xED\xA0\x80 \xE2\x82"),
            R"("\ufffd\ufffd \ufffd\ufffd\ufffd \ufffd\ufffd")");
}

TEST(Main, AClosedPipeIsAnErrorAndNotASignal) {
  auto printToClosedPipe = [] {
    int ends[2];
    if (pipe(ends) != 0 || close(ends[0]) != 0 || dup2(ends[1], 1) != 1)
      std::abort();
    _exit(runMain("tool", 0, nullptr, [](auto) {
      std::puts("text");
      return exitSuccess;
    }));
  };
  EXPECT_EXIT(printToClosedPipe(), testing::ExitedWithCode(exitFailure),
              "tool: error: cannot write to standard output");
}

struct Commands : testing::Test {
  Commands() { valueOf(writeModelFile(lookupModel(), model)); }

  template <typename T>
  std::string writeRaw(const std::string &name, const std::vector<T> &values) {
    return scratch.write(name, {reinterpret_cast<const char *>(values.data()),
                                values.size() * sizeof(T)});
  }

  Printed run(const Words &inputs, TensorFormat format = TensorFormat::Npy) {
    return capture([&] {
      return runModel({model}, {inputs, 2, scratch.path("out/deep"), format});
    });
  }

  std::string output(const std::string &name) {
    return scratch.path("out/deep/output_" + name);
  }

  Scratch scratch;
  std::string model = scratch.path("m.tenon");
  std::string x = writeRaw<float>("seed=1.bin", {1, 2, 3, 4});
  std::string index = writeRaw<int64_t>("index.bin", {0, 3});
};

TEST_F(Commands, RunMatchesFilesWithInputs) {
  for (const Words &inputs :
       {Words{x, index}, Words{index, "x=" + x},
        Words{"index=" + index, "x=" + x}, Words{inputPath("named.npz")},
        Words{inputPath("positional.npz")},
        Words{x, "index=" + inputPath("named.npz")}}) {
    std::filesystem::remove_all(scratch.path("out"));
    Printed printed = run(inputs);
    ASSERT_EQ(printed.status, exitSuccess) << printed.err;
    HostTensor y = valueOf(readTensor(output("0.npy"), {"y"}));
    EXPECT_EQ(y.shape, (std::vector<int64_t>{2, 2}));
    EXPECT_EQ(elementsOf<float>(y.data), (std::vector<float>{16, 18, 42, 44}));
  }
  ASSERT_EQ(run({x, index}, TensorFormat::Pb).status, exitSuccess);
  EXPECT_EQ(contentsOf(output("1.pb")),
            "\x10\7\x42\5count\x4A\x08\2\0\0\0\0\0\0\0"s);
}

TEST_F(Commands, AFailedRunSaysWhyAndKeepsOldOutputs) {
  ASSERT_EQ(run({x, index}).status, exitSuccess);
  std::string old = contentsOf(output("0.npy"));
  std::string outOfRange = writeRaw<int64_t>("range.bin", {0, 4});
  std::string other = writeRaw<int64_t>("other.bin", {1, 1});
  // Only a run with sound inputs gets as far as this obstacle.
  std::filesystem::remove(output("1.npy"));
  std::filesystem::create_directory(output("1.npy"));

  for (const auto &[inputs, message] : std::map<Words, std::string>{
           {{x}, "m.tenon: error: input 'index' is missing"},
           {{x, "indx=" + index}, "named 'indx'; did you mean 'index'?"},
           {{"x=" + x, "x=" + x}, "error: input 'x' is given twice"},
           {{x, index, inputPath("int8.npy")}, "none is left for"},
           {{inputPath("int8-stored.npz")}, "holds an array 'other'"},
           {{x, scratch.path("none")}, "none: error: cannot read the file"},
           {{inputPath("float32.npy"), index},
            "error: input 'x' has shape 2x3x4, but the model expects rows x 2"},
           {{x, outOfRange}, "error: node 'g{0}'"},
           {{x, other}, "output_1.npy: error: cannot write the file"}}) {
    Printed printed = run(inputs);
    EXPECT_EQ(printed.status, exitFailure);
    EXPECT_HAS(printed.err, message);
    EXPECT_EQ(contentsOf(output("0.npy")), old);
    EXPECT_EQ(scratch.count("out/deep"), 2);
  }
}

TEST_F(Commands, BenchGeneratesInputsAndProfiles) {
  std::string bytes = contentsOf(model);
  Printed json = capture([&] {
    return benchModel({"source.onnx", bytes},
                      {{x}, 3, 7, /*profile=*/true, /*json=*/true});
  });
  EXPECT_EQ(json.status, exitSuccess) << json.err;
  EXPECT_HAS(json.out, R"({"median_ms": )");
  EXPECT_HAS(json.out, R"("runs": 7, "threads": 3, )");
  EXPECT_HAS(json.out, R"({"name": "index", "shape": [2]})");
  EXPECT_HAS(json.out, R"("nodes": ["gather \"1\""]})");

  Printed text = capture(
      [&] { return benchModel({model}, {{}, 1, 1, /*profile=*/true}); });
  EXPECT_HAS(text.out, "input 'x': 1x2, generated");
  EXPECT_HAS(text.out, "(1 run, 1 thread, target double)");
  EXPECT_HAS(text.out, "combine  mul, add");
}

} // namespace
