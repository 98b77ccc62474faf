// Gives each value of a resource variable a tensor of its own.

#include "Variables.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

static Failure refuse(const SourceNode &node, const Twine &reason) {
  return Failure("node '", node.name.str(), "' (", node.opType.str(),
                 "): ", reason.str());
}

static bool isBuiltin(const SourceNode &node, StringRef type) {
  return node.domain.empty() && node.opType == type;
}

/// The name of the variable that `node` reads or assigns.
static Result<StringRef>
findVariable(MLIRContext &context, const SourceNode &node,
             const llvm::StringMap<std::string> &handles) {
  size_t count = isBuiltin(node, "ASSIGN_VARIABLE") ? 2 : 1;
  if (node.inputs.size() != count || llvm::is_contained(node.inputs, "") ||
      !handles.contains(node.inputs[0]))
    return refuse(node, "it needs " + countOf(count, "input") +
                            ", of which the first comes from a VAR_HANDLE");
  return StringAttr::get(&context, handles.at(node.inputs[0])).getValue();
}

ResourceVariables::ResourceVariables(MLIRContext &context, SourceGraph &graph)
    : context(context), graph(graph) {
  for (const DeclaredTensor &input : graph.inputs)
    taken.insert(input.name);
  for (const SourceConstant &constant : graph.constants)
    taken.insert(constant.name);
  for (const SourceNode &node : graph.nodes)
    if (!isBuiltin(node, "VAR_HANDLE"))
      taken.insert_range(node.outputs);
}

StringRef ResourceVariables::claim(StringRef wanted) {
  std::string name = wanted.empty() ? "variable" : wanted.str();
  while (!taken.insert(name).second)
    name += '_';
  return StringAttr::get(&context, name).getValue();
}

Result<>
ResourceVariables::initialize(const SourceGraph &initializer,
                              const llvm::StringMap<std::string> &handles) {
  for (const SourceNode &node : initializer.nodes) {
    if (isBuiltin(node, "VAR_HANDLE"))
      continue;
    if (!isBuiltin(node, "ASSIGN_VARIABLE"))
      return refuse(node, "the graph of a CALL_ONCE may only assign constants "
                          "to variables");
    Result<StringRef> name = findVariable(context, node, handles);
    if (!name)
      return name.failure();
    auto value = std::ranges::find(initializer.constants, node.inputs[1],
                                   &SourceConstant::name);
    if (value == initializer.constants.end())
      return refuse(node, "a variable's first value must be a constant");
    variables[*name].readInitial = value->read;
  }
  return {};
}

Result<>
ResourceVariables::rewrite(const llvm::StringMap<std::string> &handles,
                           function_ref<DeclaredTensor(StringRef)> declare) {
  for (SourceNode &node : graph.nodes) {
    bool assigns = isBuiltin(node, "ASSIGN_VARIABLE");
    if (!assigns && !isBuiltin(node, "READ_VARIABLE")) {
      for (StringRef input : node.inputs)
        if (handles.contains(input))
          return refuse(node, "only READ_VARIABLE and ASSIGN_VARIABLE may take "
                              "the variable '" +
                                  handles.at(input) + "'");
      continue;
    }
    Result<StringRef> name = findVariable(context, node, handles);
    if (!name)
      return name.failure();
    Variable &variable = variables[*name];
    if (variable.first.empty()) {
      variable.first = variable.current = claim(*name);
      variable.type = declare(assigns ? node.inputs[1] : node.outputs[0]);
    }
    node.inputs = {assigns ? node.inputs[1] : variable.current};
    if (assigns)
      variable.current = node.outputs[0];
  }
  std::erase_if(graph.nodes, [](const SourceNode &node) {
    return isBuiltin(node, "VAR_HANDLE") || isBuiltin(node, "CALL_ONCE");
  });
  std::erase_if(graph.hints, [&](const DeclaredTensor &hint) {
    return handles.contains(hint.name);
  });

  for (auto &[first, current, type, readInitial] :
       llvm::make_second_range(variables)) {
    if (first.empty())
      continue;
    if (first == current && readInitial) {
      graph.constants.push_back({first, readInitial});
      continue;
    }
    type.name = first;
    // What the ops record of a shape may be less than the first value has.
    if (Result<ElementsAttr> value = readInitial ? readInitial() : Failure("");
        value) {
      type.shape.emplace();
      for (int64_t size : value->getShapedType().getShape())
        type.shape->push_back({size});
    }
    graph.inputs.push_back(type);
    graph.states.push_back({first, current, readInitial});
  }
  return {};
}
