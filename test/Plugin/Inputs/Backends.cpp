// Back ends for tests: the example's with a log or a fault, and one that takes
// whole expressions.

#include "../../../docs/examples/backend/AcmeCompiler.h"
#include "../../../docs/examples/backend/AcmeDriver.h"

#include <sstream>

using namespace tenon::plugin;

namespace {

/// Says on stderr what is made for each model, partition and stream.
struct LoggingDriver : AcmeDriver {
  LoggingDriver() { std::fputs("npu: open\n", stderr); }
  std::unique_ptr<Module> load(std::string_view code) override {
    std::fputs("npu: load\n", stderr);
    return AcmeDriver::load(code);
  }
  std::unique_ptr<Stream> createStream() override {
    std::fputs("npu: stream\n", stderr);
    return AcmeDriver::createStream();
  }
};

/// Each fault is that of the node with its name.
struct FaultyCompiler : AcmeCompiler {
  std::optional<std::string> findObstacle(const Op &op) const override {
    require(op.name() != "throws_claiming", "no licence");
    return AcmeCompiler::findObstacle(op);
  }
  Layout inputLayout(const Op &op, size_t index) const override {
    if (op.name() == "short_layout")
      return {{1, 0}};
    if (op.name() == "repeated_axis")
      return {{0, 1, 1, 2}};
    if (op.name() == "empty_tile")
      return {{}, {1}, {0}};
    return AcmeCompiler::inputLayout(op, index);
  }
  std::string compile(const Partition &partition) const override {
    Op op = partition.ops().front();
    require(op.name() != "throws_compiling", "out of registers");
    if (op.name() == "edits")
      op.erase();
    std::string code =
        op.name() == "no_code" ? "" : AcmeCompiler::compile(partition);
    // The sign of the first weight.
    if (op.name() == "wrong")
      code[sizeof(Layer) + 3] ^= '\x80';
    return code;
  }
};

/// Its code is the rank, an expression in postfix form over the numbers of
/// arguments, and the number of the result.
struct StackCompiler : Backend {
  std::optional<std::string> findObstacle(const Op &op) const override {
    if (!op.is("add") && !op.is("mul"))
      return "it is no sum or product";
    for (Value input : op.inputs())
      if (input.isConstant() || input.shape() != op.output().shape())
        return "it broadcasts, or reads a constant";
    return std::nullopt;
  }
  Layout inputLayout(const Op &op, size_t) const override {
    Layout reversed;
    for (size_t axis = op.output().shape().size(); axis-- > 0;)
      reversed.order.push_back(static_cast<int64_t>(axis));
    return reversed;
  }
  Layout outputLayout(const Op &op, size_t) const override {
    return inputLayout(op, 0);
  }
  static std::string spell(const Partition &partition, Value value) {
    Op op = value.producer();
    if (!op)
      return std::to_string(partition.argument(value)) + " ";
    return spell(partition, op.input(0)) + spell(partition, op.input(1)) +
           op.kind() + " ";
  }
  std::string compile(const Partition &partition) const override {
    Value result = partition.outputs().front();
    return std::to_string(result.shape().size()) + " " +
           spell(partition, result) +
           std::to_string(partition.argument(result));
  }
};

struct StackProgram : DeviceDriver::Module {
  explicit StackProgram(std::string_view code) {
    std::istringstream text{std::string(code)};
    text >> rank;
    for (std::string word; text >> word;)
      words.push_back(word);
  }
  void run(const DeviceDriver::Launch &launch) const override {
    int64_t count = 1;
    for (size_t axis = 0; axis < rank; ++axis)
      count *= launch.number(1 + axis);
    auto tensor = [&](const std::string &word) {
      return launch.tensor(std::stoul(word)).data<float>();
    };
    for (int64_t i = 0; i < count; ++i) {
      std::vector<float> stack;
      for (size_t at = 0; at + 1 < words.size(); ++at) {
        const std::string &word = words[at];
        if (word != "add" && word != "mul") {
          stack.push_back(tensor(word)[i]);
          continue;
        }
        float top = stack.back();
        stack.pop_back();
        stack.back() = word == "add" ? stack.back() + top : stack.back() * top;
      }
      tensor(words.back())[i] = stack.back();
    }
  }

  size_t rank = 0;
  std::vector<std::string> words;
};

struct StackDriver : AcmeDriver {
  std::unique_ptr<Module> load(std::string_view code) override {
    return std::make_unique<StackProgram>(code);
  }
};

} // namespace

TENON_PLUGIN(plugin) {
  plugin.addBackend<AcmeCompiler>("npu");
  plugin.addDriver<LoggingDriver>("npu");
  plugin.addBackend<FaultyCompiler>("faulty");
  plugin.addDriver<AcmeDriver>("faulty");
  plugin.addBackend<StackCompiler>("stack");
  plugin.addDriver<StackDriver>("stack");
  // For the back end of test/Plugin/MLIR/Targets.cpp.
  plugin.addDriver<StackDriver>("arith");
  if (const char *name = std::getenv("BACKEND_NAME"))
    plugin.addBackend<StackCompiler>(name);
}
