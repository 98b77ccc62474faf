// Counts the multiply-adds of a graph at given sizes.

#include "Work.h"

#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Dialect/QNN/QNN.h"

#include <cmath>

using namespace tenon;
using namespace tenon::verifying;

/// Unfused, an element goes through memory, which takes about as long as this
/// many multiply-adds of a GEMM.
constexpr double elementWork = 16;
/// For an extent or a trip count that depends on data.
constexpr double unknownSize = 16;

/// The last of each set of ops that differ only in their data. It is the
/// nearest to the outputs.
static DenseSet<Operation *> findDistinctOps(ModuleOp graph) {
  DenseMap<std::tuple<OperationName, Attribute, Type>, Operation *> last;
  for (auto function : graph.getOps<func::FuncOp>())
    for (Operation &op : function.getOps())
      last[{op.getName(), op.getAttrDictionary(),
            FunctionType::get(op.getContext(), op.getOperandTypes(),
                              op.getResultTypes())}] = &op;
  return {llvm::from_range, llvm::make_second_range(last)};
}

void verifying::keepDistinctOpsPlain(ModuleOp graph) {
  for (Operation *op : findDistinctOps(graph))
    if (isa<nn::PlainLowering>(op))
      op->setAttr(plan::plainAttrName, UnitAttr::get(graph.getContext()));
}

namespace {
class Estimator {
public:
  Estimator(ModuleOp graph, const Tensors &inputs);

  Work work;

private:
  double evaluate(const nn::Extent &extent) const;
  double evaluate(const nn::Extent::Atom &atom) const;
  double count(Value tensor) const {
    return evaluate(nn::product(nn::getShape(tensor)));
  }
  /// The terms of each element of the result.
  nn::Extent getTerms(Operation *op) const;
  void add(func::FuncOp function, double runs);

  DenseSet<Operation *> distinct;
  llvm::StringMap<double> sizes;
  /// By each atom's text.
  mutable llvm::StringMap<double> evaluated;
};
} // namespace

Estimator::Estimator(ModuleOp graph, const Tensors &inputs)
    : distinct(findDistinctOps(graph)) {
  func::FuncOp main = getMain(graph);
  for (auto [input, tensor] : llvm::zip(main.getArguments(), inputs)) {
    for (auto [extent, size] : llvm::zip(nn::getShape(input), tensor.shape))
      if (std::optional<StringRef> symbol = extent.getSymbol())
        sizes[*symbol] = static_cast<double>(size);
    work.elements += count(input);
  }
  for (Value output : main.front().getTerminator()->getOperands())
    work.elements += count(output);
  add(main, 1);
}

double Estimator::evaluate(const nn::Extent &extent) const {
  auto sum = static_cast<double>(extent.getConstantTerm());
  for (const nn::Extent::Term &term : extent.getTerms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const auto &factor : term.factors)
      product *= evaluate(*factor);
    sum += product;
  }
  return sum;
}

double Estimator::evaluate(const nn::Extent::Atom &atom) const {
  using Kind = nn::Extent::Atom::Kind;
  if (atom.kind == Kind::Symbol)
    return sizes.contains(atom.name) ? sizes.at(atom.name) : unknownSize;
  if (auto found = evaluated.find(atom.text); found != evaluated.end())
    return found->second;
  auto values = llvm::map_to_vector(
      atom.operands, [&](const nn::Extent &part) { return evaluate(part); });
  return evaluated[atom.text] =
             atom.kind == Kind::FloorDiv
                 ? std::floor(values[0] / std::max(values[1], 1.0))
             : atom.kind == Kind::Min ? *llvm::min_element(values)
                                      : *llvm::max_element(values);
}

nn::Extent Estimator::getTerms(Operation *op) const {
  if (isa<nn::MatMulOp, qnn::MatMulOp, qnn::BlockMatMulOp>(op))
    return nn::getShape(op->getOperand(0)).back();
  if (isa<nn::ConvOp, qnn::ConvOp>(op))
    return nn::product(ArrayRef(nn::getShape(op->getOperand(1))).drop_front());
  if (auto attention = dyn_cast<nn::AttentionOp>(op))
    return attention.swapLayout(1, nn::getShape(attention.getKey()))[2] * 2;
  return 0;
}

void Estimator::add(func::FuncOp function, double runs) {
  for (Operation &op : function.getOps()) {
    double trips = 1;
    if (auto loop = dyn_cast<nn::LoopOp>(op)) {
      std::optional<nn::Shape> limit =
          nn::getSymbolicValues(loop.getTripCount());
      trips = limit && limit->front().getConstantTerm() < INT32_MAX
                  ? std::max(evaluate(limit->front()), 0.0)
                  : unknownSize;
    }
    for (func::FuncOp body : nn::getBodies(&op))
      add(body, runs * trips);
    if (!isa<nn::PlainLowering>(op) || isa<nn::ReshapeOp>(op))
      continue;
    // Sizes that the model refuses can make an extent negative.
    double cost = runs * std::abs(count(op.getResult(0)) *
                                  (evaluate(getTerms(&op)) + elementWork));
    work.all += cost;
    if (distinct.contains(&op))
      work.distinct += cost;
  }
}

Work verifying::estimateWork(ModuleOp graph, const Tensors &inputs) {
  return Estimator(graph, inputs).work;
}
