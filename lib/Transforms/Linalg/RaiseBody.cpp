// Turns each scalar op of a body into an op on whole tensors, and the ops that
// carry a value along loops into a reduction.

#include "Space.h"
#include "Structured.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace tenon;
using namespace tenon::raising;

/// A body with more ops stays a nest. This bounds the recursion below.
constexpr int maxBodyOps = 500;

namespace {
/// A constant plus multiples of loops.
struct Linear {
  static std::optional<Linear> of(AffineExpr expr) {
    Linear form;
    return form.add(expr, 1) ? std::optional(form) : std::nullopt;
  }
  bool add(AffineExpr expr, int64_t factor);

  SmallVector<std::pair<int, int64_t>, 2> terms;
  int64_t constant = 0;
};

class BodyRaiser {
public:
  BodyRaiser(Translator &t, const Structured &op)
      : t(t), op(op), space(t, op.sizes) {}

  SmallVector<Value> run();

private:
  std::optional<Loops> getLayout(const Structured::Operand &result) const;
  Indexed read(const Structured::Operand &operand);
  std::optional<int> getLoop(Value index) const;
  std::optional<int> getBroadcastLoop(Value index, const Extent &extent);
  Indexed get(Value value);
  Indexed compute(Value value);
  Indexed lookUp(tensor::ExtractOp extract);
  Value reduce(size_t number, const Loops &layout);

  Translator &t;
  const Structured &op;
  Space space;
  /// The layout in which operands meet.
  Loops common;
  Loops carried;
  SmallVector<Slide> slides;
  DenseMap<Value, Indexed> values;
};
} // namespace

bool Linear::add(AffineExpr expr, int64_t factor) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
    terms.emplace_back(loop.getPosition(), factor);
    return true;
  }
  int64_t product = 0;
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return !llvm::MulOverflow(number.getValue(), factor, product) &&
           !llvm::AddOverflow(constant, product, constant);
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (expr.getKind() == AffineExprKind::Add)
    return add(binary.getLHS(), factor) && add(binary.getRHS(), factor);
  auto number = expr.getKind() == AffineExprKind::Mul
                    ? dyn_cast<AffineConstantExpr>(binary.getRHS())
                    : nullptr;
  return number && !llvm::MulOverflow(number.getValue(), factor, product) &&
         add(binary.getLHS(), product);
}

static bool repeatsALoop(const Loops &loops) {
  return llvm::any_of(loops, [&](int loop) {
    return loop != noLoop && llvm::count(loops, loop) > 1;
  });
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

/// Absent unless the loops write each element of the result.
std::optional<Loops>
BodyRaiser::getLayout(const Structured::Operand &result) const {
  Loops layout;
  for (auto [index, extent] :
       llvm::zip(result.map.getResults(), nn::getShape(result.tensor))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!loop && (index != 0 || extent != 1))
      return std::nullopt;
    layout.push_back(loop ? static_cast<int>(loop.getPosition()) : noLoop);
  }
  return repeatsALoop(layout) ? std::nullopt : std::optional(layout);
}

Indexed BodyRaiser::read(const Structured::Operand &operand) {
  Shape shape = nn::getShape(operand.tensor);
  Slice slice(Shape(shape.size()), shape);
  Loops loops;
  size_t slidesBefore = slides.size();
  for (auto [axis, index] : llvm::enumerate(operand.map.getResults())) {
    std::optional<Linear> form = Linear::of(index);
    if (!form || form->terms.size() > 2)
      return {};
    if (form->terms.size() == 2) {
      auto position = form->terms[0], tap = form->terms[1];
      if (llvm::is_contained(carried, position.first))
        std::swap(position, tap);
      if (form->constant != 0 || slidesBefore != 0 ||
          llvm::is_contained(carried, position.first) ||
          !llvm::is_contained(carried, tap.first) ||
          llvm::any_of(slides, [&](const Slide &other) {
            return other.position == position.first || other.tap == tap.first;
          }))
        return {};
      loops.push_back(static_cast<int>(space.sizes.size()));
      space.sizes.push_back(shape[axis]);
      slides.push_back({loops.back(), position.first, tap.first,
                        position.second, tap.second});
      continue;
    }
    auto [loop, step] =
        form->terms.empty() ? std::pair(noLoop, int64_t(1)) : form->terms[0];
    loops.push_back(loop);
    Extent size = loop == noLoop ? 1 : space.sizes[loop];
    // A nest reports a read that may be out of range.
    Extent first = form->constant, last = first + (size - 1) * step;
    if (step == 0 || !Extent(0).isAtMost(step > 0 ? first : last) ||
        !((step > 0 ? last : first) + 1).isAtMost(shape[axis]))
      return {};
    slice.starts[axis] = first;
    slice.sizes[axis] = size;
    slice.steps[axis] = step;
  }
  if (repeatsALoop(loops))
    return {};
  return space.index(slice.extract(t, operand.tensor), loops);
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

std::optional<int> BodyRaiser::getLoop(Value index) const {
  if (auto known = index.getDefiningOp<linalg::IndexOp>())
    return static_cast<int>(known.getDim());
  const Value *found = llvm::find(op.indices, index);
  if (found == op.indices.end())
    return std::nullopt;
  return static_cast<int>(found - op.indices.begin());
}

/// The loop that runs over a whole axis of `extent` as `index`. That may be
/// `extent == 1 ? 0 : i`, which is how torch-mlir broadcasts a dynamic axis.
std::optional<int> BodyRaiser::getBroadcastLoop(Value index,
                                                const Extent &extent) {
  if (auto select = index.getDefiningOp<arith::SelectOp>()) {
    auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
        !matchPattern(test.getRhs(), m_One()) ||
        !matchPattern(select.getTrueValue(), m_Zero()) ||
        getSymbolic(get(test.getLhs()).tensor) != extent)
      return std::nullopt;
    index = select.getFalseValue();
  }
  std::optional<int> loop = getLoop(index);
  return loop && space.sizes[*loop] == extent ? loop : std::nullopt;
}

/// Each index must be a loop or a constant, but for one that is computed.
Indexed BodyRaiser::lookUp(tensor::ExtractOp extract) {
  TensorExpr table = t.get(extract.getTensor());
  Shape shape = table.shape();
  Loops loops;
  Indexed places;
  size_t gathered = 0;
  for (auto [axis, index, extent] :
       llvm::enumerate(extract.getIndices(), shape)) {
    if (std::optional<int> loop = getBroadcastLoop(index, extent)) {
      loops.push_back(*loop);
      continue;
    }
    Indexed computed = get(index);
    std::optional<Extent> fixed = getSymbolic(computed.tensor);
    if (fixed && Extent(0).isAtMost(*fixed) && (*fixed + 1).isAtMost(extent)) {
      table = table.slice(axis, *fixed, 1);
      loops.push_back(noLoop);
    } else if (computed && !places) {
      places = computed;
      gathered = axis;
      loops.push_back(noLoop);
    } else {
      return {};
    }
  }
  if (places) {
    Loops own;
    for (int loop : places.loops)
      if (loop != noLoop &&
          (space.sizes[loop] != 1 || !llvm::is_contained(loops, loop)))
        own.push_back(loop);
    TensorExpr list = t.wrap(space.expand(places, own));
    // nn.gather would count a negative index from the end.
    table = table.gather(gathered, (list < 0).select(shape[gathered], list));
    loops.insert(loops.erase(loops.begin() + gathered), own.begin(), own.end());
  }
  return repeatsALoop(loops) ? Indexed() : space.index(table, loops);
}

Indexed BodyRaiser::compute(Value value) {
  for (const Structured::Operand &input : op.inputs)
    if (input.argument == value)
      return read(input);
  // A value that is carried along a loop is no tensor.
  for (const Structured::Operand &initial : op.initial)
    if (initial.argument == value)
      return carried.empty() ? read(initial) : Indexed();
  if (std::optional<int> loop = getLoop(value))
    return {TensorExpr::iota(t.getGraph(), space.sizes[*loop]), {*loop}};
  Operation *source = value.getDefiningOp();
  if (!op.body.getParent()->isAncestor(value.getParentRegion()) ||
      isa<arith::ConstantOp>(source))
    return {t.get(value)};

  if (auto extract = dyn_cast<tensor::ExtractOp>(source))
    return lookUp(extract);
  if (auto dim = dyn_cast<tensor::DimOp>(source)) {
    Shape shape = t.get(dim.getSource()).shape();
    std::optional<int64_t> axis = dim.getConstantIndex();
    return axis && size_t(*axis) < shape.size()
               ? Indexed{t.getIndex(shape[*axis])}
               : Indexed();
  }
  if (auto branch = dyn_cast<scf::IfOp>(source)) {
    unsigned number = cast<OpResult>(value).getResultNumber();
    return space.apply({get(branch.getCondition()),
                        get(branch.thenYield().getOperand(number)),
                        get(branch.elseYield().getOperand(number))},
                       common, [&](ArrayRef<Value> x) -> Value {
                         return t.wrap(x[0]).select(x[1], x[2]);
                       });
  }
  return space.apply(
      llvm::map_to_vector(source->getOperands(),
                          [&](Value operand) { return get(operand); }),
      common, [&](ArrayRef<Value> x) { return raiseScalarOp(t, source, x); });
}

Indexed BodyRaiser::get(Value value) {
  if (!values.contains(value)) {
    Indexed computed = compute(value);
    values[value] = computed;
  }
  return values[value];
}

//===----------------------------------------------------------------------===//
// Results
//===----------------------------------------------------------------------===//

Value BodyRaiser::reduce(size_t number, const Loops &layout) {
  Value total = op.initial[number].argument;
  Operation *combiner = op.body.back().getOperand(number).getDefiningOp();
  std::optional<CombiningKind> kind = getCombiningKind(combiner);
  if (!kind || !total || !llvm::is_contained(combiner->getOperands(), total))
    return {};
  Value term = combiner->getOperand(combiner->getOperand(0) == total ? 1 : 0);
  Reduction reduction{space, *kind,
                      space.index(op.initial[number].tensor, layout), layout,
                      carried};
  auto slidesOver = [&](const Indexed &x) {
    return llvm::any_of(slides,
                        [&](const Slide &slide) { return x.has(slide.axis); });
  };

  Operation *product = term.getDefiningOp();
  if (kind == CombiningKind::ADD && !term.getType().isInteger(1) &&
      isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) &&
      product->getBlock() == &op.body) {
    Indexed lhs = get(product->getOperand(0)),
            rhs = get(product->getOperand(1));
    if (!lhs || !rhs)
      return {};
    if (slidesOver(rhs))
      std::swap(lhs, rhs);
    return slidesOver(lhs) ? reduction.convolve(lhs, rhs, slides)
                           : reduction.contract(lhs, rhs);
  }

  Indexed x = get(term);
  if (x && slidesOver(x))
    return reduction.pool(x, slides);
  // All the terms at once must take no more memory than an input does.
  bool fits = llvm::any_of(op.inputs, [&](const Structured::Operand &input) {
    return llvm::all_of(llvm::concat<const int>(x.loops, carried),
                        [&](int loop) {
                          return loop == noLoop || space.sizes[loop] == 1 ||
                                 input.map.isFunctionOfDim(loop);
                        });
  });
  return fits ? reduction.reduce(x) : Value();
}

static bool mayTrap(Operation *op) {
  APInt divisor;
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op) &&
         !(matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) &&
           !divisor.isZero() && !divisor.isAllOnes());
}

/// Both sides of a branch are computed, so neither may fail.
static bool canRaise(Block &body) {
  int count = 0;
  WalkResult walk = body.walk([&](Operation *op) {
    bool isKnown =
        isScalarOp(op) || op->hasTrait<OpTrait::IsTerminator>() ||
        isa<arith::ConstantOp, linalg::IndexOp, scf::IfOp, tensor::DimOp>(op) ||
        (isa<cf::AssertOp, tensor::ExtractOp>(op) && op->getBlock() == &body);
    return WalkResult(success(
        isKnown && !mayTrap(op) && ++count <= maxBodyOps &&
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<ShapedType>)));
  });
  return !walk.wasInterrupted();
}

SmallVector<Value> BodyRaiser::run() {
  SmallVector<Value> results(op.initial.size());
  SmallVector<Loops> layouts;
  for (const Structured::Operand &result : op.initial) {
    std::optional<Loops> layout = getLayout(result);
    if (!layout)
      return results;
    Loops rest = space.getAllLoops();
    llvm::erase_if(rest,
                   [&](int loop) { return llvm::is_contained(*layout, loop); });
    if (!layouts.empty() && rest != carried)
      return results;
    carried = rest;
    layouts.push_back(*layout);
  }
  if (layouts.empty() || !canRaise(op.body))
    return results;
  common = carried.empty() ? layouts.front() : space.getAllLoops();

  for (auto assertion : op.body.getOps<cf::AssertOp>()) {
    // It need not hold for the elements that a window skips.
    Indexed condition = get(assertion.getArg());
    if (!slides.empty() ||
        failed(t.getGraph().require(condition.tensor, assertion.getMsg())))
      return results;
  }
  for (auto [number, layout] : llvm::enumerate(layouts))
    results[number] =
        carried.empty()
            ? space.expand(get(op.body.back().getOperand(number)), layout)
            : reduce(number, layout);
  return results;
}

SmallVector<Value> raising::raiseBody(Translator &t, const Structured &op) {
  ScopedDiagnosticHandler quiet(t.getGraph().getLoc().getContext(),
                                [](Diagnostic &) {});
  return BodyRaiser(t, op).run();
}
