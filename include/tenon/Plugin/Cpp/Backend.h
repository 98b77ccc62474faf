// Part of tenon/Plugin.h: the compiler's side of an accelerator.

#ifndef TENON_PLUGIN_CPP_BACKEND_H
#define TENON_PLUGIN_CPP_BACKEND_H

#include "tenon/Plugin/Cpp/Graph.h"

#include <optional>

namespace tenon::plugin {

/// How a device keeps a tensor. The default is row-major.
///
/// Each axis of `tiled` is filled up with zeros to a multiple of its entry in
/// `tiles`, and then counts tiles. `order` permutes the axes, and one more axis
/// for each tile follows them. NHWC is `{{0, 2, 3, 1}}`, and NC8HW8 is
/// `{{}, {1}, {8}}`. The device must write those zeros in its results.
struct Layout {
  std::vector<int64_t> order = {}, tiled = {}, tiles = {};
};

/// Claimed ops that run as one launch. Only the last one's outputs leave it.
class Partition {
public:
  explicit Partition(TenonScope *scope) : scope(scope) {}

  /// In order. Their constant inputs are no inputs of the partition, so the
  /// code must hold them.
  std::vector<Op> ops() const { return detail::getList<Op>(scope, TENON_OPS); }
  Values inputs() const { return detail::getList<Value>(scope, TENON_INPUTS); }
  Values outputs() const {
    return detail::getList<Value>(scope, TENON_OUTPUTS);
  }

  /// The index of an input or output among a launch's arguments. Its extents
  /// follow it there, as numbers and with no regard to its layout.
  size_t argument(Value tensor) const {
    size_t index = 0;
    for (const Values &ports : {inputs(), outputs()})
      for (Value port : ports) {
        if (port == tensor)
          return index;
        index += 1 + port.shape().size();
      }
    throw Error("the value is no input or output of the partition");
  }

private:
  TenonScope *scope;
};

/// Derive from this, and register the class with `Plugin::addBackend<Class>`.
/// To fail the compilation, throw.
class Backend {
public:
  virtual ~Backend() = default;

  /// Why the device cannot run `op`, as in "it is not float32", or nothing if
  /// it claims it.
  virtual std::optional<std::string> findObstacle(const Op &op) const = 0;
  /// Whether two claimed ops may share a partition.
  virtual bool joins(const Op & /*producer*/, const Op & /*user*/) const {
    return true;
  }
  /// These are asked of tensors that cross a partition's edge.
  virtual Layout inputLayout(const Op &, size_t /*index*/) const { return {}; }
  virtual Layout outputLayout(const Op &, size_t /*index*/) const { return {}; }
  /// Gives the bytes that the driver of the same name loads.
  virtual std::string compile(const Partition &partition) const = 0;
  /// The default of `--streams`.
  virtual int64_t streams() const { return 1; }
};

namespace detail {

/// One call of a back end through the C interface.
class BackendCall {
public:
  explicit BackendCall(TenonScope *scope) : scope(scope) {}

  void serve(const Backend &backend) const {
    std::vector<Op> ops = getList<Op>(scope, TENON_OPS);
    switch (int64_t task = getNumber(scope, TENON_BACKEND_TASK)) {
    case TENON_CLAIM:
      if (std::optional<std::string> obstacle = backend.findObstacle(ops[0]))
        call<&Api::decline>(scope, obstacle->c_str());
      break;
    case TENON_JOIN:
      if (!backend.joins(ops[0], ops[1]))
        call<&Api::decline>(scope, "");
      break;
    case TENON_INPUT_LAYOUT:
    case TENON_OUTPUT_LAYOUT: {
      auto port = static_cast<size_t>(getNumber(scope, TENON_LAYOUT_PORT));
      setLayout(task == TENON_INPUT_LAYOUT
                    ? backend.inputLayout(ops[0], port)
                    : backend.outputLayout(ops[0], port));
      break;
    }
    case TENON_COMPILE: {
      std::string code = backend.compile(Partition(scope));
      call<&Api::writeCode>(scope, TenonString{code.data(), code.size()});
      break;
    }
    }
  }

private:
  void setLayout(const Layout &layout) const {
    require(layout.tiled.size() == layout.tiles.size(),
            "a layout needs one size for each tiled axis");
    TenonLayout raw{layout.order.data(), layout.order.size(),
                    layout.tiled.data(), layout.tiles.data(),
                    layout.tiled.size()};
    call<&Api::setLayout>(scope, &raw);
  }

  TenonScope *scope;
};

} // namespace detail
} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_BACKEND_H
