// Turns TensorFlow's ways to describe a slice into starts, sizes and steps.

#include "Slicing.h"

#include "ONNX/Ops.h"

#include <bitset>

using namespace tenon;
using nn::Extent;
using nn::Shape;
using onnx_frontend::hugeOffset;

/// 1 if `value` is negative, else 0.
static Extent isNegative(const Extent &value) {
  return Extent::min(1, Extent::max(0, 0 - value));
}

static nn::TensorExpr slice(Node &node, ArrayRef<Extent> starts,
                            ArrayRef<Extent> sizes, ArrayRef<int64_t> steps) {
  nn::GraphBuilder &graph = node.getGraph();
  return nn::TensorExpr(graph, node.getInput(0))
      .apply("slice", {},
             {graph.extentsAttr("starts", starts),
              graph.extentsAttr("sizes", sizes),
              graph.intsAttr("steps", steps)});
}

static Value refuse(Node &node, StringRef message) {
  node.error() << message;
  return {};
}

Value tenon::sliceBySizes(Node &node, ArrayRef<Extent> starts, Shape sizes) {
  Shape shape = nn::getShape(node.getInput(0));
  if (starts.size() != shape.size() || sizes.size() != shape.size())
    return refuse(node, "'begin' and 'size' must have a value for each axis");
  for (auto [size, start, length] : llvm::zip(sizes, starts, shape)) {
    if (size.isAtMost(-2))
      return refuse(node, "a size may not be below -1");
    size = (size + isNegative(size) * (length - start + 1)).compact();
  }
  return slice(node, starts, sizes, SmallVector<int64_t>(shape.size(), 1));
}

Value StridedSlice::build(Node &node) const {
  size_t count = strides.size();
  if (begins.size() != count || ends.size() != count || count > 32)
    return refuse(node, "'begin', 'end' and 'strides' must have one length, "
                        "of at most 32");
  auto readMask = [&](StringRef name) {
    return std::bitset<64>(node.getInt(name, 0) & ((1LL << count) - 1));
  };
  auto fromStart = readMask("begin_mask"), toEnd = readMask("end_mask");
  auto ellipsis = readMask("ellipsis_mask");
  auto added = readMask("new_axis_mask") & ~ellipsis;
  auto removed = readMask("shrink_axis_mask");
  Shape shape = nn::getShape(node.getInput(0));
  size_t named = count - added.count() - ellipsis.count();
  if (ellipsis.count() > 1 || named > shape.size())
    return refuse(node, "the slice has more than one ellipsis, or more entries "
                        "than the input has axes");

  Shape starts(shape.size(), Extent(0)), sizes = shape, result;
  SmallVector<int64_t> steps(shape.size(), 1);
  size_t axis = 0;
  for (size_t i = 0; i < count; ++i) {
    if (added[i]) {
      result.push_back(1);
      continue;
    }
    if (ellipsis[i]) {
      for (size_t skipped = named; skipped < shape.size(); ++skipped)
        result.push_back(shape[axis++]);
      continue;
    }
    Extent length = shape[axis];
    int64_t step = std::clamp(strides[i], -hugeOffset, hugeOffset);
    if (step == 0)
      return refuse(node, "a stride may not be 0");
    auto wrap = [&](Extent index) {
      if (std::optional<int64_t> number = index.getStatic())
        index = std::clamp(*number, -hugeOffset, hugeOffset);
      return index + isNegative(index) * length;
    };
    Extent low = step > 0 ? 0 : -1, high = length + low;
    Extent first = step > 0 ? low : high, stop = step > 0 ? high : low;
    if (removed[i]) {
      starts[axis] = masksRemovedAxes && fromStart[i] ? first : wrap(begins[i]);
      sizes[axis++] = 1;
      continue;
    }
    auto bound = [&](const Extent &index) {
      return Extent::min(Extent::max(wrap(index), low), high);
    };
    Extent begin = fromStart[i] ? first : bound(begins[i]), end = stop;
    if (!toEnd[i])
      end = endIsOffset ? begin + ends[i] : bound(ends[i]);
    starts[axis] = Extent::max(begin, 0);
    steps[axis] = step;
    Extent span = Extent::max(step > 0 ? end - begin : begin - end, 0);
    sizes[axis] = Extent::ceilDiv(span, std::abs(step)).compact();
    result.push_back(sizes[axis++]);
  }
  result.append(shape.begin() + axis, shape.end());
  return slice(node, starts, sizes, steps).reshape(result);
}
