// Passes with options, passes and a parser that work on subgraphs, and one pass
// for each editing call. The variable PROBE picks a wrong declaration.

#include "tenon/Plugin.h"

#include <cstdlib>
#include <iostream>

using namespace tenon::plugin;

template <typename T>
static void print(const std::vector<T> &list) {
  std::cout << "[";
  for (const T &item : list)
    std::cout << "<" << item << ">";
  std::cout << "]\n";
}

static void printOptions(Graph &graph) {
  std::cout << graph.option<bool>("verbose") << "\n"
            << graph.option<int>("count") << "\n"
            << graph.option<double>("threshold") << "\n"
            << graph.option<std::string>("label") << "\n";
  print(graph.option<std::vector<int64_t>>("axes"));
  print(graph.option<std::vector<float>>("scales"));
  print(graph.option<std::vector<std::string>>("names"));
}

static void addOptions(Plugin &plugin) {
  plugin.addPass("show-options", printOptions)
      .addOption("verbose", false, "Says more.")
      .addOption("count", 3, "How many.")
      .addOption("threshold", 0.25, "The least that counts.")
      .addOption("label", "none", "What to call it.")
      .addOption("axes", std::vector<int>{0, -1}, "Where.")
      .addOption<std::vector<double>>("scales", {}, "By how much.")
      .addOption<std::vector<std::string>>("names", {"x"}, "Which nodes.");
  plugin
      .addPass("scale-relu",
               [](Graph &graph) {
                 graph.forEach("relu", [&](const Op &relu) {
                   graph.replace(relu.output(),
                                 relu.output() *
                                     graph.option<double>("factor"));
                 });
               })
      .addOption("factor", 2.0, "What to multiply by.");
  plugin
      .addStreamPass("one-stream",
                     [](Plan &plan) {
                       for (PlannedKernel kernel : plan.kernels())
                         kernel.setStream(plan.option<int>("stream"));
                     })
      .addOption("stream", 1, "The stream of every kernel.");
  plugin.addPass("undeclared", [](Graph &graph) { graph.option<int>("cuont"); })
      .addOption("count", 1, "");

  const char *variable = std::getenv("PROBE");
  std::string mode = variable ? variable : "";
  Plugin::Pass idle = plugin.addPass("idle", [](Graph &) {});
  if (mode == "twice")
    idle.addOption("a", 1, "").addOption("a", 2, "");
  if (mode == "name")
    idle.addOption("a=b", 1, "");
  if (mode == "type")
    idle.addOption("a", TENON_INT8, "");
}

static void printTree(const std::vector<Op> &ops, const Op &parent,
                      const std::string &indent) {
  for (const Op &op : ops) {
    if (op.parent() != parent || op.is("constant"))
      continue;
    std::cout << indent << op.kind() << "\n";
    for (Subgraph subgraph : op.subgraphs()) {
      std::cout << indent << " " << subgraph.name() << ": "
                << subgraph.inputs().size() << " in, "
                << subgraph.outputs().size() << " out, captures";
      for (Value capture : subgraph.captures())
        std::cout << " '" << capture.name() << "'";
      std::cout << "\n";
      printTree(subgraph.ops(), op, indent + "  ");
    }
  }
}

static void addSubgraphs(Plugin &plugin) {
  plugin.addPass("print-tree",
                 [](Graph &graph) { printTree(graph.ops(), Op(), ""); });
  // Adds the model's last input to the result of each Relu in a then-branch.
  plugin.addPass("add-last-input", [](Graph &graph) {
    graph.forEach("if", [&](const Op &branch) {
      Subgraph body = branch.subgraph("then_branch");
      for (const Op &op : body.ops())
        if (op.is("relu"))
          graph.replace(op.output(),
                        op.output() + body.capture(graph.inputs().back()));
    });
  });
  plugin.addNodeParser("onnx", "test", "Repeat", 1, [](Node &node) {
    Values values = node.inputs();
    for (int i = node.attr<int>("times"); i > 0; --i)
      values = node.inlineSubgraph("body", values);
    node.setOutputs(values);
  });
}

static void addEdits(Plugin &plugin) {
  // Each works on a Relu that reads a Softmax.
  auto add = [&](const std::string &name, void (*edit)(Graph &, const Op &)) {
    plugin.addPass("edit-" + name, [edit](Graph &graph) {
      graph.forEach("relu", [&](const Op &relu) {
        if (relu.input(0).producer().is("softmax"))
          edit(graph, relu);
      });
    });
  };
  add("create",
      [](Graph &graph, const Op &op) { graph.create("neg", op.inputs()); });
  add("custom", [](Graph &graph, const Op &op) {
    graph.custom("test", "Any", op.inputs());
  });
  add("constant", [](Graph &graph, const Op &) {
    graph.constant({1}, std::vector<float>{1});
  });
  add("scalar", [](Graph &graph, const Op &) { graph.scalar(1, TENON_INT32); });
  add("extents", [](Graph &graph, const Op &) { graph.fromExtents({1}); });
  add("replace",
      [](Graph &graph, const Op &op) { graph.replace(op, op.input(0)); });
  add("input", [](Graph &, const Op &op) { op.setInput(0, op.input(0)); });
  add("attribute", [](Graph &, const Op &op) {
    op.input(0).producer().setAttr({"axis", 0});
  });
  add("erase", [](Graph &, const Op &op) { op.erase(); });
  add("device", [](Graph &, const Op &op) { op.setDevice("cpu"); });
  add("caught", [](Graph &, const Op &op) {
    try {
      op.erase();
    } catch (...) { // NOLINT(bugprone-empty-catch): that is the test.
    }
  });
  add("nothing", [](Graph &graph, const Op &op) {
    graph.inferShapes();
    std::cout << op.input(0).users().at(0).name() << " -> "
              << op.output().users().at(0).kind() << "\n";
  });
}

TENON_PLUGIN(plugin) {
  addOptions(plugin);
  addSubgraphs(plugin);
  addEdits(plugin);
}
