// Part of tenon/Plugin.h: what node parsers and passes work with. None of these
// objects may be kept beyond the callback that it came from.

#ifndef TENON_PLUGIN_CPP_GRAPH_H
#define TENON_PLUGIN_CPP_GRAPH_H

#include "tenon/Plugin/Cpp/Basics.h"

namespace tenon::plugin {
class Op;
class Subgraph;

namespace detail {

template <typename T>
std::vector<T> getList(TenonScope *scope, TenonList which, int64_t handle = 0) {
  size_t count = 0;
  const int64_t *handles = call<&Api::getList>(scope, which, handle, &count);
  return wrapAll<T>(scope, handles, count);
}

inline int64_t getNumber(TenonScope *scope, TenonNumber which,
                         int64_t handle = 0) {
  return call<&Api::getNumber>(scope, which, handle);
}

template <typename T>
T pick(const std::vector<T> &list, size_t index, const char *role) {
  if (index >= list.size())
    throw Error(role + (" " + std::to_string(index)) + " is missing");
  return list[index];
}

/// The only element of a list, or a null one.
template <typename T>
T getOptional(TenonScope *scope, TenonList which, int64_t handle) {
  std::vector<T> list = getList<T>(scope, which, handle);
  return list.empty() ? T() : list[0];
}

} // namespace detail

/// A tensor of the graph. The operators + - * / < <= > >= build ops from two
/// values, or from a value and a number. == asks whether two are the same.
class Value {
public:
  Value() = default;
  Value(TenonScope *scope, TenonValue raw)
      : scope(raw ? scope : nullptr), value(raw) {}

  explicit operator bool() const { return value; }
  bool operator==(Value other) const { return value == other.value; }
  bool operator!=(Value other) const { return value != other.value; }

  /// The source model's name for it, or "".
  std::string name() const {
    return std::string(detail::getText(scope, TENON_VALUE_NAME, value));
  }
  DType dtype() const {
    return static_cast<DType>(
        detail::getNumber(scope, TENON_VALUE_TYPE, value));
  }
  Shape shape() const {
    size_t rank = 0;
    const TenonExtent *extents =
        detail::call<&detail::Api::getShape>(scope, value, &rank);
    return detail::wrapAll<Extent>(scope, extents, rank);
  }
  bool isConstant() const {
    return detail::getNumber(scope, TENON_VALUE_IS_CONSTANT, value);
  }
  /// Throws unless it is a constant.
  Tensor constant() const {
    return Attribute(scope,
                     *detail::call<&detail::Api::getConstant>(scope, value))
        .as<Tensor>();
  }
  /// Null for an input of the model, and for an input or capture of a subgraph.
  Op producer() const;
  /// Each op that reads it. The outputs of the model and of a subgraph are read
  /// by one of the kind "output", and a captured value by the branch or loop.
  std::vector<Op> users() const;
  /// For a subgraph's capture, the value that it stands for. Otherwise null.
  Value outer() const {
    return detail::getOptional<Value>(scope, TENON_OUTER_VALUE, value);
  }

  TenonValue raw() const { return value; }

#define TENON_OPERATOR(SIGN, NAME, FIRST, SECOND)                              \
  friend Value operator SIGN(Value a, Value b) {                               \
    return FIRST.combine(NAME, SECOND);                                        \
  }                                                                            \
  friend Value operator SIGN(Value a, double b) { return a SIGN a.scalar(b); } \
  friend Value operator SIGN(double a, Value b) { return b.scalar(a) SIGN b; }
  TENON_OPERATOR(+, "add", a, b)
  TENON_OPERATOR(-, "sub", a, b)
  TENON_OPERATOR(*, "mul", a, b)
  TENON_OPERATOR(/, "div", a, b)
  TENON_OPERATOR(<, "less", a, b)
  TENON_OPERATOR(<=, "less_equal", a, b)
  TENON_OPERATOR(>, "less", b, a)
  TENON_OPERATOR(>=, "less_equal", b, a)
#undef TENON_OPERATOR

private:
  Value scalar(double number) const;
  Value combine(const char *name, Value other) const;

  TenonScope *scope = nullptr;
  TenonValue value = 0;
};

using Values = std::vector<Value>;

/// An op of the graph. The attributes of a custom op are its own.
class Op : public Attributes {
public:
  Op() : Attributes(nullptr, 0) {}
  Op(TenonScope *scope, TenonOp raw) : Attributes(raw ? scope : nullptr, raw) {}

  /// False if it is null or has been erased.
  explicit operator bool() const {
    return op && detail::getNumber(scope, TENON_OP_EXISTS, op);
  }
  bool operator==(const Op &other) const { return op == other.op; }
  bool operator!=(const Op &other) const { return op != other.op; }

  /// Such as "add", "conv" or "custom".
  std::string kind() const { return text(TENON_OP_KIND); }
  /// False, too, for an op that is null or erased.
  bool is(std::string_view wanted) const { return *this && kind() == wanted; }
  /// The name of the source node that it stands for.
  std::string name() const { return text(TENON_OP_NAME); }
  /// That node's type, such as "Add". A custom op gives its own type.
  std::string type() const { return text(TENON_OP_TYPE); }
  /// Empty unless it is a custom op.
  std::string domain() const { return text(TENON_OP_DOMAIN); }

  Values inputs() const {
    return detail::getList<Value>(scope, TENON_INPUTS, op);
  }
  Values outputs() const {
    return detail::getList<Value>(scope, TENON_OUTPUTS, op);
  }
  Value input(size_t index) const {
    return detail::pick(inputs(), index, "input");
  }
  Value output(size_t index = 0) const {
    return detail::pick(outputs(), index, "output");
  }

  /// The two of an "if", the one of a "loop", and none of any other op.
  std::vector<Subgraph> subgraphs() const;
  /// "then_branch", "else_branch" or "body". Throws if there is none.
  Subgraph subgraph(std::string_view name) const;
  /// The branch or loop whose subgraph it is in. Null in the model's own graph.
  Op parent() const { return detail::getOptional<Op>(scope, TENON_PARENT, op); }

  // In graph passes. After these two, shapes may need to be inferred again.
  void setInput(size_t index, Value value) const {
    detail::call<&detail::Api::setInput>(scope, op, index, value.raw());
  }
  void setAttr(const Attribute &attribute) const {
    TenonAttribute raw = attribute.raw();
    detail::call<&detail::Api::setAttribute>(scope, op, &raw);
  }
  void inferShapes() const {
    detail::call<&detail::Api::inferShapes>(scope, op);
  }
  /// Pins all that comes of its source node to "cpu", "opencl" or "cuda".
  void setDevice(const std::string &device) const {
    detail::call<&detail::Api::setDevice>(scope, op, device.c_str());
  }
  /// Nothing may read its outputs any more.
  void erase() const { detail::call<&detail::Api::erase>(scope, op); }

  TenonOp raw() const { return op; }

private:
  std::string text(TenonText which) const {
    return std::string(detail::getText(scope, which, op));
  }
};

/// The body of a branch or a loop. Its ops read only its own values: it has a
/// copy of each constant, and a capture for any other value from around it.
class Subgraph {
public:
  Subgraph(TenonScope *scope, TenonSubgraph raw) : scope(scope), graph(raw) {}

  /// "then_branch", "else_branch" or "body".
  std::string name() const {
    return std::string(detail::getText(scope, TENON_SUBGRAPH_NAME, graph));
  }
  /// In order, without those of the subgraphs that they run.
  std::vector<Op> ops() const {
    return detail::getList<Op>(scope, TENON_SUBGRAPH_OPS, graph);
  }
  /// Of a loop: the iteration's number and the carried values. Of a branch:
  /// none.
  Values inputs() const {
    return detail::getList<Value>(scope, TENON_SUBGRAPH_INPUTS, graph);
  }
  /// Of a loop: the next condition, the next carried values and those to stack.
  /// Of a branch: the results.
  Values outputs() const {
    return detail::getList<Value>(scope, TENON_SUBGRAPH_OUTPUTS, graph);
  }
  /// The two branches of an "if" capture the same `outer()` values.
  Values captures() const {
    return detail::getList<Value>(scope, TENON_SUBGRAPH_CAPTURES, graph);
  }
  /// Lets its ops read a value of any graph around it.
  Value capture(Value outer) const {
    return {scope,
            detail::call<&detail::Api::capture>(scope, graph, outer.raw())};
  }

  TenonSubgraph raw() const { return graph; }

private:
  TenonScope *scope;
  TenonSubgraph graph;
};

inline std::vector<Subgraph> Op::subgraphs() const {
  return detail::getList<Subgraph>(scope, TENON_SUBGRAPHS, op);
}

inline Subgraph Op::subgraph(std::string_view name) const {
  for (Subgraph found : subgraphs())
    if (found.name() == name)
      return found;
  throw Error("'" + kind() + "' has no subgraph '" + std::string(name) + "'");
}

/// Creates ops, with their types and shapes inferred.
class Builder {
public:
  explicit Builder(TenonScope *scope) : scope(scope) {}

  /// An op of the nn dialect, as in `create("softmax", {x}, {{"axis", 1}})`. If
  /// it folds, the result may be a constant or a value that exists.
  Value create(const std::string &kind, const Values &inputs,
               const AttributeList &attributes = {}) const {
    return build(nullptr, kind, inputs, attributes, 1)[0];
  }
  /// A custom op, whose shape rule must be registered.
  Value custom(const std::string &domain, const std::string &type,
               const Values &inputs,
               const AttributeList &attributes = {}) const {
    return custom(domain, type, inputs, attributes, 1)[0];
  }
  Values custom(const std::string &domain, const std::string &type,
                const Values &inputs, const AttributeList &attributes,
                size_t outputCount) const {
    return build(domain.c_str(), type, inputs, attributes, outputCount);
  }

  /// Copies the elements.
  Value constant(const Tensor &tensor) const {
    return create("constant", {}, {{"value", tensor}});
  }
  template <typename T>
  Value constant(std::vector<int64_t> shape,
                 const std::vector<T> &values) const {
    return constant(Tensor(std::move(shape), values));
  }
  Value scalar(double value, DType dtype) const {
    return {scope,
            detail::call<&detail::Api::createScalar>(scope, value, dtype)};
  }

  /// The extents as a list of int64.
  Value fromExtents(const Shape &extents) const {
    return {scope,
            detail::call<&detail::Api::fromExtents>(
                scope, detail::unwrapAll(extents).data(), extents.size())};
  }
  /// The elements of a short integer tensor. Those that only a run knows become
  /// new symbols.
  Shape toExtents(Value integers) const {
    size_t count = 0;
    const TenonExtent *extents =
        detail::call<&detail::Api::toExtents>(scope, integers.raw(), &count);
    return detail::wrapAll<Extent>(scope, extents, count);
  }

  void warn(const std::string &message) const {
    detail::call<&detail::Api::warn>(scope, message.c_str());
  }

protected:
  TenonScope *scope;

private:
  Values build(const char *domain, const std::string &name,
               const Values &inputs, const AttributeList &attributes,
               size_t count) const {
    const TenonValue *results = detail::call<&detail::Api::create>(
        scope, domain, name.c_str(), detail::unwrapAll(inputs).data(),
        inputs.size(), detail::unwrapAll(attributes).data(), attributes.size(),
        count);
    return detail::wrapAll<Value>(scope, results, count);
  }
};

inline Op Value::producer() const {
  return detail::getOptional<Op>(scope, TENON_PRODUCER, value);
}

inline std::vector<Op> Value::users() const {
  return detail::getList<Op>(scope, TENON_USERS, value);
}

inline Value Value::scalar(double number) const {
  return Builder(scope).scalar(number, dtype());
}

inline Value Value::combine(const char *name, Value other) const {
  return Builder(scope).create(name, {*this, other});
}

/// What a node parser gets. Nothing is dropped in silence: an input or
/// attribute that it does not read, or a used output that it does not set, is
/// an error.
class Node : public Attributes, public Builder {
public:
  explicit Node(TenonScope *scope) : Attributes(scope, 0), Builder(scope) {}

  std::string name() const { return text(TENON_OP_NAME); }
  std::string type() const { return text(TENON_OP_TYPE); }
  /// Empty for a format's standard ops.
  std::string domain() const { return text(TENON_OP_DOMAIN); }
  /// The version of the domain that the model uses: for ONNX, its opset.
  int64_t version() const { return number(TENON_NODE_VERSION); }

  /// Counts those that are left out, too.
  size_t inputCount() const { return number(TENON_INPUT_COUNT); }
  /// Null if it is left out.
  Value optionalInput(size_t index) const {
    return {scope, detail::call<&detail::Api::getInput>(scope, index)};
  }
  Value input(size_t index) const {
    if (Value value = optionalInput(index))
      return value;
    throw Error("input " + std::to_string(index) + " is missing");
  }
  /// Only the last ones may be left out.
  Values inputs() const { return detail::getList<Value>(scope, TENON_INPUTS); }

  /// Builds the nodes of an attribute that is a graph on `inputs`, and gives
  /// its outputs. Each call builds them anew.
  Values inlineSubgraph(const std::string &name, const Values &inputs) const {
    size_t count = 0;
    const TenonValue *outputs = detail::call<&detail::Api::inlineSubgraph>(
        scope, name.c_str(), detail::unwrapAll(inputs).data(), inputs.size(),
        &count);
    return detail::wrapAll<Value>(scope, outputs, count);
  }

  size_t outputCount() const { return number(TENON_OUTPUT_COUNT); }
  void setOutput(Value value) const { setOutput(0, value); }
  void setOutput(size_t index, Value value) const {
    detail::call<&detail::Api::setOutput>(scope, index, value.raw());
  }
  void setOutputs(const Values &values) const {
    for (size_t i = 0; i < values.size(); ++i)
      setOutput(i, values[i]);
  }

private:
  using Builder::scope;

  std::string text(TenonText which) const {
    return std::string(detail::getText(scope, which));
  }
  int64_t number(TenonNumber which) const {
    return detail::getNumber(scope, which);
  }
};

/// What a graph pass gets. When the pass returns, Tenon puts the ops in an
/// order that can run, and erases those that nothing needs. At the stage
/// after-stream-assignment the graph is read-only, and each edit is an error.
class Graph : public Builder {
public:
  using Builder::Builder;

  /// The value of an option that the pass has declared.
  template <typename T>
  T option(const std::string &name) const {
    return Attributes(scope, 0).attr<T>(name);
  }

  Values inputs() const { return detail::getList<Value>(scope, TENON_INPUTS); }
  Values outputs() const {
    return detail::getList<Value>(scope, TENON_OUTPUTS);
  }
  /// All ops in order, then those of the bodies of branches and loops.
  std::vector<Op> ops() const { return detail::getList<Op>(scope, TENON_OPS); }

  /// Calls `visit` on each op of a kind. What it creates stands for that op's
  /// source node, and its errors name that node.
  template <typename Visit>
  void forEach(std::string_view kind, Visit visit) const {
    for (const Op &op : ops())
      if (op.is(kind)) {
        insertBefore(op);
        visit(op);
      }
    insertBefore(Op());
  }
  /// For new ops. With a null op, they go at the end, as they do at first.
  void insertBefore(const Op &op) const {
    detail::call<&detail::Api::insertBefore>(scope, op.raw());
  }

  /// Makes the users of `from` read `to`, except those that compute `to`.
  void replace(Value from, Value to) const {
    detail::call<&detail::Api::replace>(scope, from.raw(), to.raw());
  }
  /// Replaces each output of `op`, and erases it.
  void replace(const Op &op, const Values &values) const {
    Values outputs = op.outputs();
    require(outputs.size() == values.size(),
            "an op must be replaced by as many values as it has outputs");
    for (size_t i = 0; i < values.size(); ++i)
      replace(outputs[i], values[i]);
    op.erase();
  }
  void replace(const Op &op, Value value) const { replace(op, Values{value}); }

  /// Carries changes of type or shape through the whole graph.
  void inferShapes() const {
    detail::call<&detail::Api::inferShapes>(scope, TenonOp());
  }

  /// Lets --verify accept that the pass moves each output by up to this share
  /// of its largest value. Infinity accepts any change.
  void declareTolerance(double share) const {
    detail::call<&detail::Api::declareTolerance>(scope, share);
  }
};

/// One launch of a planned model.
class PlannedKernel {
public:
  PlannedKernel(TenonScope *scope, TenonOp raw) : scope(scope), op(raw) {}

  bool operator==(const PlannedKernel &other) const { return op == other.op; }
  /// As `tenon inspect` shows it.
  std::string name() const {
    return std::string(detail::getText(scope, TENON_OP_NAME, op));
  }
  /// The kind of its first op, such as "conv".
  std::string kind() const {
    return std::string(detail::getText(scope, TENON_OP_KIND, op));
  }
  /// The kernels whose results it reads.
  std::vector<PlannedKernel> dependencies() const {
    return detail::getList<PlannedKernel>(scope, TENON_DEPENDENCIES, op);
  }
  int64_t stream() const {
    return detail::getNumber(scope, TENON_KERNEL_STREAM, op);
  }
  /// Any assignment is correct, since Tenon adds the waits afterwards.
  void setStream(int64_t stream) const {
    detail::call<&detail::Api::setStream>(scope, op, stream);
  }

private:
  TenonScope *scope;
  TenonOp op;
};

/// What a stream pass gets.
class Plan {
public:
  explicit Plan(TenonScope *scope) : scope(scope) {}

  /// The value of an option that the pass has declared.
  template <typename T>
  T option(const std::string &name) const {
    return Attributes(scope, 0).attr<T>(name);
  }

  /// In the order of their launches.
  std::vector<PlannedKernel> kernels() const {
    return detail::getList<PlannedKernel>(scope, TENON_KERNELS);
  }

private:
  TenonScope *scope;
};

} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_GRAPH_H
