// Part of tenon/Plugin.h: what shape rules and kernels work with.

#ifndef TENON_PLUGIN_CPP_CUSTOMOP_H
#define TENON_PLUGIN_CPP_CUSTOMOP_H

#include "tenon/Plugin/Cpp/Graph.h"

namespace tenon::plugin {

struct TensorType {
  DType dtype;
  Shape shape;
};

/// What a shape rule gets. A rule may run many times, and its answer must
/// depend only on the op's attributes and the types of its inputs.
class Shapes : public Attributes {
public:
  explicit Shapes(TenonScope *scope) : Attributes(scope, 0) {}

  std::vector<TensorType> inputs() const {
    std::vector<TensorType> types;
    for (Value value : detail::getList<Value>(scope, TENON_INPUTS))
      types.push_back({value.dtype(), value.shape()});
    return types;
  }
  TensorType input(size_t index) const {
    return detail::pick(inputs(), index, "input");
  }
  size_t inputCount() const {
    return detail::getNumber(scope, TENON_INPUT_COUNT);
  }
  /// How many outputs the rule must add.
  size_t outputCount() const {
    return detail::getNumber(scope, TENON_OUTPUT_COUNT);
  }

  void addOutput(DType dtype, const Shape &shape) const {
    detail::call<&detail::Api::addResult>(
        scope, dtype, detail::unwrapAll(shape).data(), shape.size());
  }
  void addOutput(const TensorType &type) const {
    addOutput(type.dtype, type.shape);
  }

  // A requirement is checked now if that is possible, and otherwise in each
  // run. In a message, "{0}" and "{1}" stand for the two extents.
  void requireEqual(Extent a, Extent b, const std::string &message) const {
    detail::call<&detail::Api::requireEqual>(scope, a.raw(), b.raw(),
                                             message.c_str());
  }
  void requireAtMost(Extent a, Extent b, const std::string &message) const {
    detail::call<&detail::Api::requireAtMost>(scope, a.raw(), b.raw(),
                                              message.c_str());
  }
  /// Requires one element type and one shape of all inputs, and gives them.
  TensorType requireSameInputs() const {
    TensorType first = input(0);
    for (const TensorType &other : inputs()) {
      require(other.dtype == first.dtype,
              "the inputs must have one element type");
      require(other.shape.size() == first.shape.size(),
              "the inputs must have one rank");
      for (size_t axis = 0; axis < first.shape.size(); ++axis)
        requireEqual(first.shape[axis], other.shape[axis],
                     "the inputs must have one shape, but axis " +
                         std::to_string(axis) + " is {0} and {1}");
    }
    return first;
  }
  /// Requires that two shapes broadcast as in NumPy, and gives the result.
  Shape broadcast(const Shape &a, const Shape &b) const {
    const TenonExtent *extents = detail::call<&detail::Api::broadcast>(
        scope, detail::unwrapAll(a).data(), a.size(),
        detail::unwrapAll(b).data(), b.size());
    return detail::wrapAll<Extent>(scope, extents,
                                   a.size() > b.size() ? a.size() : b.size());
  }
};

/// A kernel must write every element.
class OutputTensor : public Tensor {
public:
  explicit OutputTensor(const TenonTensor &raw) : Tensor(raw) {}

  template <typename T>
  T *data() const {
    return const_cast<T *>(Tensor::data<T>());
  }
};

/// What a kernel gets. Its tensors have the types that the shape rule accepted
/// and gave, and no output overlaps another tensor.
class Call : public Attributes {
public:
  explicit Call(TenonKernelCall *call) : Attributes(call), call(call) {}

  size_t inputCount() const { return call->inputCount; }
  size_t outputCount() const { return call->outputCount; }
  Tensor input(size_t index) const {
    require(index < inputCount(), "the kernel reads an input that is missing");
    return Tensor(call->inputs[index]);
  }
  std::vector<Tensor> inputs() const {
    std::vector<Tensor> tensors(call->inputs, call->inputs + inputCount());
    return tensors;
  }
  OutputTensor output(size_t index = 0) const {
    require(index < outputCount(),
            "the kernel writes an output that is missing");
    return OutputTensor(call->outputs[index]);
  }

  size_t threadCount() const { return call->threadCount; }
  /// Calls `body(begin, end)` on the session's threads, for ranges that cover
  /// [0, count), and waits for them.
  template <typename Body>
  void parallelFor(int64_t count, Body body) const {
    std::pair<TenonKernelCall *, Body *> job{call, &body};
    auto run = [](void *data, int64_t begin, int64_t end) {
      auto &own = *static_cast<decltype(job) *>(data);
      detail::guard(own.first, own.first->fail,
                    [&] { (*own.second)(begin, end); });
    };
    if (call->parallelFor(call, count, run, &job))
      throw detail::Failed();
  }

private:
  TenonKernelCall *call;
};

} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_CUSTOMOP_H
