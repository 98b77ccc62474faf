// Uses every part of tenon/Plugin.h, rightly and wrongly. Its ops are in the
// domain "test". The variable PROBE picks more things for it to register.

#include "tenon/Plugin.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

using namespace tenon::plugin;

/// An attribute named "fault" says how a callback goes wrong, if at all.
static void misbehave(const std::string &fault) {
  if (fault == "throw")
    throw std::runtime_error("out of luck");
  if (fault == "throw-int")
    throw 42; // NOLINT(bugprone-std-exception-baseclass): that is the test.
  if (fault == "abort")
    std::abort();
  if (fault == "segv")
    *static_cast<volatile int *>(nullptr) = 1;
  if (fault == "own-thread")
    std::thread(misbehave, "segv").join();
  if (fault == "overflow") {
    volatile char frame[4096] = {};
    misbehave(fault);
    frame[0] = frame[1];
  }
}

/// Every kind of attribute, as numbers.
static std::vector<double> readAttributes(const Attributes &op) {
  std::vector<double> values = op.attr<std::vector<double>>("floats");
  for (int value : op.attr<std::vector<int>>("ints"))
    values.push_back(value);
  values.push_back(op.attr<int8_t>("int"));
  values.push_back(op.attr<float>("float"));
  values.push_back(op.attr("absent", 7));
  for (char letter : op.attr("string", "none"))
    values.push_back(letter);
  for (const std::string &text : op.attr<std::vector<std::string>>("strings"))
    values.push_back(static_cast<double>(text.size()));
  for (int16_t value : op.attr<Tensor>("tensor").toVector<int16_t>())
    values.push_back(value);
  return values;
}

static void addParsers(Plugin &plugin) {
  auto add = [&](const char *type, void (*parse)(Node &), int version = 1) {
    plugin.addNodeParser("onnx", "test", type, version, parse);
  };
  add("Attributes", [](Node &node) {
    std::vector<double> values = readAttributes(node);
    node.setOutput(
        node.constant({static_cast<int64_t>(values.size())}, values));
  });
  add("Versioned", [](Node &node) { node.setOutput(node.input(0) + 2); }, 2);
  add(
      "Versioned",
      [](Node &node) { node.setOutput(node.input(0) * node.version()); }, 4);
  add("Optional", [](Node &node) {
    Value bias = node.optionalInput(1);
    node.setOutput((bias ? node.input(0) + bias : node.input(0)) /
                   node.input(2));
  });
  add("Builds", [](Node &node) {
    Value x = node.input(0);
    Shape shape = x.shape();
    Extent count = node.toExtents(node.input(1))[0];
    node.setOutputs(
        {node.create("reshape", {x}, {{"shape", {shape[0] * shape[1], -1}}}),
         node.create("transpose", {x}, {{"permutation", {1, 0}}}),
         node.create("reduce", {x},
                     {{"kind", "sum"}, {"axes", {1}}, {"keep_dims", true}}),
         node.create("reduce", {x},
                     {{"kind", "max"}, {"axes", {1}}, {"keep_dims", false}}),
         node.create("cast", {1 - x > x}, {{"to", TENON_INT32}}),
         node.fromExtents(
             {(shape[0] + 1) / 2, max(shape[0], 4), Extent(-7) / 2}),
         node.create("iota", {}, {{"shape", {count}}}) * 3});
  });
  add("FaultyParser", [](Node &node) {
    std::string fault = node.attr("fault", "");
    misbehave(fault);
    Value x = node.input(0);
    if (fault == "op")
      node.create("rellu", {x});
    if (fault == "attribute")
      node.create("softmax", {x}, {{"axes", 0}});
    if (fault == "kind")
      node.create("softmax", {x}, {{"axis", "last"}});
    if (fault == "shape")
      node.create("softmax", {x}, {{"axis", 5}});
    if (fault == "null")
      node.create("relu", {Value()});
    if (fault == "fraction")
      node.scalar(0.5, TENON_INT32);
    if (fault == "constant")
      x.constant();
    if (fault == "erase")
      (x + x).producer().erase();
    if (fault == "rule")
      node.custom("test", "Nowhere", {x});
    if (fault != "silent")
      node.setOutput(x);
  });
}

namespace {
/// Adds `step` more in each run.
struct Counter {
  explicit Counter(const Attributes &op) : step(op.attr<float>("step")) {}

  void operator()(Call &call) {
    std::vector<float> values = call.input(0).toVector<float>();
    require(values.at(0) >= 0, "the first element is negative");
    total += step;
    for (size_t i = 0; i < values.size(); ++i)
      call.output().data<float>()[i] = values[i] + total;
  }

  float step, total = 0;
};
} // namespace

static void addOps(Plugin &plugin) {
  auto add = [&](const char *type, void (*infer)(Shapes &),
                 void (*run)(Call &)) {
    plugin.addShapeRule("test", type, infer);
    if (run)
      plugin.addKernel("test", type, run);
  };
  auto likeInput = [](Shapes &op) { op.addOutput(op.input(0)); };
  add("NoKernel", likeInput, nullptr);
  add("../up", likeInput, nullptr);
  add("Counter", likeInput, nullptr);
  plugin.addKernel<Counter>("test", "Counter");

  add(
      "KernelAttributes",
      [](Shapes &op) {
        op.addOutput(TENON_FLOAT64, {readAttributes(op).size()});
      },
      [](Call &call) {
        std::vector<double> values = readAttributes(call);
        std::copy(values.begin(), values.end(), call.output().data<double>());
      });
  // Joins lists of floats, and also gives the length of each.
  add(
      "Join",
      [](Shapes &op) {
        Extent total = 0;
        for (const TensorType &type : op.inputs())
          total = total + type.shape.at(0);
        op.requireAtMost(total, 8,
                         "the lists have {0} values, but only {1} fit");
        op.addOutput(TENON_FLOAT32, {total});
        op.addOutput(TENON_INT64, {op.inputCount()});
      },
      [](Call &call) {
        float *next = call.output(0).data<float>();
        int64_t *length = call.output(1).data<int64_t>();
        for (const Tensor &list : call.inputs())
          next = std::copy_n(list.data<float>(), *length++ = list.size(), next);
      });
  add(
      "BroadcastShape",
      [](Shapes &op) {
        op.addOutput(TENON_BOOL,
                     op.broadcast(op.input(0).shape, op.input(1).shape));
      },
      [](Call &call) {
        std::fill_n(call.output().data<bool>(), call.output().size(), true);
      });
  // Gives the most ranges that ran at once, and the sum of a nested loop.
  add(
      "Threads", [](Shapes &op) { op.addOutput(TENON_INT64, {2}); },
      [](Call &call) {
        using Clock = std::chrono::steady_clock;
        Clock::time_point limit = Clock::now() + std::chrono::seconds(30);
        auto threads = static_cast<int64_t>(call.threadCount());
        std::atomic<int64_t> started = 0, together = 0, sum = 0;
        call.parallelFor(threads, [&](int64_t, int64_t) {
          for (++started; started < threads && Clock::now() < limit;)
            std::this_thread::yield();
          together += started == threads;
          call.parallelFor(
              10, [&](int64_t begin, int64_t end) { sum += end - begin; });
        });
        call.output().data<int64_t>()[0] = together;
        call.output().data<int64_t>()[1] = sum;
      });
  add(
      "FaultyRule",
      [](Shapes &op) {
        misbehave(op.attr("fault", ""));
        if (op.attr("fault", "") == "negative")
          op.addOutput(TENON_BOOL, {-1});
      },
      nullptr);
  add("FaultyKernel", likeInput, [](Call &call) {
    std::string fault = call.attr("fault", "");
    if (fault == "type")
      call.input(0).data<int32_t>();
    call.parallelFor(64, [&](int64_t, int64_t) { misbehave(fault); });
  });
}

static void addPasses(Plugin &plugin) {
  for (const char *fault : {"throw", "throw-int", "abort", "segv", "overflow"})
    plugin.addPass(fault, [fault](Graph &) { misbehave(fault); });
  for (const char *name : {"A", "B", "C"})
    plugin.addPass(name, [name](Graph &) { std::fputs(name, stdout); });

  // Each of these works on the ops that stand for Relu.
  auto add = [&](const char *name, void (*visit)(Graph &, Op)) {
    plugin.addPass(name, [visit](Graph &graph) {
      graph.forEach("relu", [&](Op relu) { visit(graph, relu); });
    });
  };
  add("Describe", [](Graph &graph, Op relu) {
    Value x = relu.input(0);
    std::printf("%s %s %s(%s) -> %s, %s, %d\n", relu.kind().c_str(),
                relu.name().c_str(), relu.type().c_str(), x.name().c_str(),
                relu.output().users().at(0).kind().c_str(),
                x.producer() ? "inner" : "input", x == graph.inputs().at(0));
  });
  add("Double", [](Graph &graph, Op relu) {
    graph.replace(relu.output(), relu.output() * 2 + 1);
  });
  add("ToCounter", [](Graph &graph, Op relu) {
    Value counted =
        graph.custom("test", "Counter", {relu.output()}, {{"step", 1}});
    counted.producer().setAttr({"step", 100.0});
    graph.replace(relu.output(), counted);
  });
  add("Retype", [](Graph &graph, Op relu) {
    relu.setInput(
        0, graph.create("cast", {relu.input(0)}, {{"to", TENON_FLOAT64}}));
  });
  add("Widen", [](Graph &graph, Op relu) {
    Value x = relu.input(0);
    relu.setInput(0, graph.create("cast", {x}, {{"to", TENON_FLOAT64}}));
    relu.inferShapes();
    graph.replace(relu.output(),
                  graph.create("cast", {relu.output()}, {{"to", x.dtype()}}));
    graph.inferShapes();
  });
  add("RetypeOutput", [](Graph &graph, Op relu) {
    graph.replace(relu, relu.input(0) > 0);
    graph.inferShapes();
  });
  add("Cycle", [](Graph &, Op relu) { relu.setInput(0, relu.output()); });
  add("EraseUsed", [](Graph &, Op relu) { relu.erase(); });
  add("UseErased", [](Graph &graph, Op relu) {
    graph.replace(relu, relu.input(0));
    relu.inputs();
  });
  add("Complain", [](Graph &graph, Op) {
    graph.warn("this looks odd");
    throw Error("no Relu is allowed");
  });
  plugin.addPass("FirstAxis", [](Graph &graph) {
    graph.forEach("softmax", [](Op op) {
      op.setAttr({"axis", op.attr<int>("axis") - 1});
    });
  });
  plugin.addPass("RenameKernel", [](Graph &graph) {
    graph.forEach("plan.kernel", [](Op op) { op.setAttr({"name", "new"}); });
  });
  for (int stream : {5, 64})
    plugin.addStreamPass("Stream" + std::to_string(stream),
                         [stream](Plan &plan) {
                           for (PlannedKernel kernel : plan.kernels())
                             if (kernel.kind() == "relu")
                               kernel.setStream(stream);
                         });
}

TENON_PLUGIN(plugin) {
  addParsers(plugin);
  addOps(plugin);
  addPasses(plugin);

  const char *variable = std::getenv("PROBE");
  std::string mode = variable ? variable : "";
  misbehave(mode);
  auto negate = [](Node &node) { node.setOutput(0 - node.input(0)); };
  if (mode.rfind("at ", 0) == 0) {
    plugin.schedule(mode.substr(3), {"B", "A"});
    plugin.schedule(mode.substr(3), {"B"});
  }
  if (mode == "unknown-pass")
    plugin.schedule("POSITION_END", {"Doubel"});
  if (mode == "bad-name")
    plugin.addPass("two words", [](Graph &) {});
  if (mode == "twice" || mode == "twice-removed")
    plugin.addNodeParser("onnx", "test", "Twice", 1, negate);
  if (mode == "twice-removed")
    plugin.removeNodeParser("onnx", "test", "Twice", 1);
  if (mode == "replace-relu")
    plugin.addNodeParser("ONNX", "", "Relu", 1, negate);
  if (mode == "remove-abs")
    plugin.removeNodeParser("onnx", "", "Abs", 1);
  if (mode == "replace-onnx")
    plugin.addModelParser(
        "onnx", [](std::string_view) { return true; },
        [](Model &model) {
          model.addOutput("y");
          model.addNode({"", "Softmax", {"x"}, {"y"}, {{"axis", 0}}, "", 13});
          model.addInput("x", TENON_FLOAT32, {-1, 3});
        });
}
