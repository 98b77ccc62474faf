// Moves tensors between layouts, and reduces them.

#include "Space.h"

using namespace tenon;
using namespace tenon::raising;

static Loops flatten(ArrayRef<Loops> groups) {
  Loops all;
  for (const Loops &group : groups)
    all.append(group);
  return all;
}

Shape Space::getShape(ArrayRef<int> loops) const {
  return llvm::map_to_vector<4>(
      loops, [&](int loop) { return loop == noLoop ? 1 : sizes[loop]; });
}

Indexed Space::index(Value tensor, Loops loops) const {
  if (!tensor)
    return {};
  if (auto broadcast = tensor.getDefiningOp<nn::BroadcastOp>();
      broadcast && nn::hasKnownShape(broadcast.getInput())) {
    Shape from = nn::getShape(broadcast.getInput()), to = nn::getShape(tensor);
    Loops kept(ArrayRef(loops).take_back(from.size()));
    bool isCertain = true;
    for (auto [loop, before, after] :
         llvm::zip(kept, from, ArrayRef(to).take_back(from.size())))
      if (before != after) {
        loop = noLoop;
        isCertain &= before == 1;
      }
    if (isCertain) {
      tensor = broadcast.getInput();
      loops = kept;
    }
  }
  if (auto dense = dyn_cast_or_null<DenseElementsAttr>(nn::getConstant(tensor));
      dense && dense.isSplat() && !dense.empty() && !loops.empty())
    return {makeConstant(t, dense.getSplatValue<Attribute>())};
  return {tensor, std::move(loops)};
}

Indexed Space::align(const Indexed &x, ArrayRef<int> layout) const {
  if (!x || x.loops.empty() || ArrayRef(x.loops) == layout)
    return x;
  Shape from = nn::getShape(x.tensor), to(layout.size(), Extent(1));
  Loops loops(layout.size(), noLoop);
  SmallVector<int64_t> places, longPlaces;
  for (auto [loop, extent] : llvm::zip_equal(x.loops, from)) {
    const int *found = loop == noLoop ? layout.end() : llvm::find(layout, loop);
    if (found == layout.end()) {
      if (extent != 1)
        return {};
      places.push_back(-1);
      continue;
    }
    places.push_back(found - layout.begin());
    to[places.back()] = extent;
    loops[places.back()] = loop;
    if (extent != 1)
      longPlaces.push_back(places.back());
  }

  Value tensor = x.tensor;
  if (!llvm::is_sorted(longPlaces)) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(from.size()));
    llvm::stable_sort(
        order, [&](int64_t a, int64_t b) { return places[a] < places[b]; });
    tensor = t.transpose(tensor, order);
  }
  size_t first = 0;
  while (to.size() - first > from.size() && to[first] == 1)
    ++first;
  return {t.reshape(tensor, ArrayRef(to).drop_front(first)),
          Loops(ArrayRef(loops).drop_front(first))};
}

Value Space::expand(const Indexed &x, ArrayRef<int> layout) const {
  Value tensor = align(x, layout).tensor;
  Shape shape = getShape(layout);
  if (tensor && nn::product(nn::getShape(tensor)) == nn::product(shape) &&
      nn::product(shape) != 0 && !nn::getShape(tensor).empty())
    return t.reshape(tensor, shape);
  return t.broadcast(tensor, shape);
}

Value Space::arrange(const Indexed &x, ArrayRef<Loops> groups,
                     ArrayRef<int> forced) const {
  SmallVector<Loops> present(groups);
  Shape shape;
  for (Loops &group : present) {
    if (llvm::none_of(group, [&](int loop) {
          return x.has(loop) || llvm::is_contained(forced, loop);
        }))
      group = {noLoop};
    shape.push_back(nn::product(getShape(group)));
  }
  return t.reshape(expand(x, flatten(present)), shape);
}

Indexed Space::split(Value tensor, ArrayRef<Loops> groups) const {
  Loops loops = flatten(groups);
  return {t.reshape(tensor, getShape(loops)), loops};
}

Indexed Space::apply(ArrayRef<Indexed> operands, ArrayRef<int> layout,
                     function_ref<Value(ArrayRef<Value>)> function) const {
  Loops loops;
  bool agree = true;
  for (const Indexed &operand : operands) {
    if (!operand)
      return {};
    if (loops.empty())
      loops = operand.loops;
    agree &= operand.loops.empty() || operand.loops == loops;
  }
  if (!agree)
    loops.clear();
  SmallVector<Value> tensors;
  for (const Indexed &operand : operands) {
    Indexed aligned = agree ? operand : align(operand, layout);
    if (!aligned)
      return {};
    tensors.push_back(aligned.tensor);
    if (loops.size() < aligned.loops.size())
      loops.insert(loops.begin(), aligned.loops.size() - loops.size(), noLoop);
    for (auto [all, own] :
         llvm::zip(llvm::reverse(loops), llvm::reverse(aligned.loops)))
      all = std::max(all, own);
  }
  // The function need not read all its operands.
  return {t.broadcast(function(tensors), getShape(loops)), loops};
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

Value Reduction::finish(const Indexed &partial) const {
  Translator &t = space.t;
  if (!partial || !initial)
    return {};
  ElementsAttr known = nn::getConstant(initial.tensor);
  Type element = getElementTypeOrSelf(initial.tensor);
  if (known && known == nn::getConstant(getIdentity(t, kind, element)))
    return space.expand(partial, layout);
  return space.expand(space.apply({partial, initial}, layout,
                                  [&](ArrayRef<Value> x) {
                                    return combine(t, kind, x[0], x[1]);
                                  }),
                      layout);
}

Value Reduction::reduce(const Indexed &x) const {
  if (!x)
    return {};
  Loops loops = x.loops, kept;
  for (int loop : carried)
    if (!x.has(loop))
      loops.push_back(loop);
  bool keepDims = loops.size() == layout.size();
  SmallVector<int64_t> axes;
  for (auto [axis, loop] : llvm::enumerate(loops)) {
    bool isCarried = llvm::is_contained(carried, loop);
    if (isCarried)
      axes.push_back(static_cast<int64_t>(axis));
    if (!isCarried || keepDims)
      kept.push_back(isCarried ? noLoop : loop);
  }
  return finish(
      {reduceAxes(space.t, kind, space.expand(x, loops), axes, keepDims),
       kept});
}

Value Reduction::finishSum(ArrayRef<Loops> groups, size_t channels,
                           function_ref<Value(Value)> build) const {
  Translator &t = space.t;
  if (!initial)
    return {};
  Type element = getElementTypeOrSelf(initial.tensor);
  Loops all = flatten(groups);
  Indexed bias;
  // A grouped convolution's bias shows as one only with its groups merged.
  if (llvm::all_of(initial.loops, [&](int loop) {
        return loop == noLoop || llvm::is_contained(all, loop);
      })) {
    Shape shape = llvm::map_to_vector<4>(groups, [&](const Loops &group) {
      return nn::product(space.getShape(group));
    });
    Space merged(t, shape);
    Indexed start =
        merged.index(space.arrange(initial, groups), merged.getAllLoops());
    if (start && !start.loops.empty())
      bias = merged.align(start, {static_cast<int>(channels)});
    if (bias && nn::getShape(bias.tensor) != Shape{shape[channels]})
      bias = {};
  }
  Indexed sum =
      space.split(t.narrow(build(t.widen(bias.tensor)), element), groups);
  return bias ? space.expand(sum, layout) : finish(sum);
}
