// The host's size arithmetic, which ends the run if it overflows.

#include "HostEmitter.h"

using namespace tenon;
using namespace tenon::codegen;

/// A polynomial with more factors is read from a table. LLVM's time then grows
/// with the number of its atoms, and not with that of its terms.
constexpr size_t maxInlineFactors = 2;

static Type getCheckedType(HostBuilder &b) {
  return LLVM::LLVMStructType::getLiteral(b.getContext(),
                                          {b.getI64Type(), b.getI1Type()});
}

/// Gives the result and whether it overflowed, as one struct.
static Value compute(HostBuilder &b, bool multiply, Value lhs, Value rhs) {
  if (multiply)
    return b.create<LLVM::SMulWithOverflowOp>(getCheckedType(b), lhs, rhs);
  return b.create<LLVM::SAddWithOverflowOp>(getCheckedType(b), lhs, rhs);
}

Expr HostEmitter::unlessOverflowed(Value result) {
  b.check(!b.wrap(b.create<LLVM::ExtractValueOp>(result, 1)),
          describe("a tensor's size overflows for these inputs"));
  return b.wrap(b.create<LLVM::ExtractValueOp>(result, 0));
}

Expr HostEmitter::checked(bool multiply, Expr lhs, Expr rhs) {
  return unlessOverflowed(compute(b, multiply, lhs, rhs));
}

/// `polynomial(constant, atoms, steps, count)` gives a struct as `compute`
/// does. A step is an atom's index and a coefficient, which is 0 except on the
/// last factor of a term. There is at least one step.
static LLVM::LLVMFuncOp emitPolynomialFunction(HostBuilder &b) {
  OpBuilder::InsertionGuard guard(b);
  Type word = b.getI64Type();
  LLVM::LLVMFuncOp function = b.startFunction(
      "polynomial", getCheckedType(b), {word, b.pointer, b.pointer, word},
      LLVM::Linkage::Internal);
  function.setNoInline(true);
  Block *loop = function.addBlock(), *exit = function.addBlock();
  b.create<LLVM::BrOp>(ValueRange{b.integer(0), b.integer(1),
                                  function.getArgument(0),
                                  b.constant(b.getI1Type(), 0)},
                       loop);

  b.setInsertionPointToStart(loop);
  auto carry = [&](Type type) {
    return b.wrap(loop->addArgument(type, b.getLoc()));
  };
  Expr step = carry(word), product = carry(word), sum = carry(word),
       overflows = carry(b.getI1Type());
  auto read = [&](unsigned argument, Expr index) {
    return b.wrap(b.create<LLVM::LoadOp>(
        word, b.addBytes(function.getArgument(argument), index * 8)));
  };
  auto take = [&](Value result) {
    overflows = overflows | b.wrap(b.create<LLVM::ExtractValueOp>(result, 1));
    return b.wrap(b.create<LLVM::ExtractValueOp>(result, 0));
  };
  Expr atom = read(1, read(2, step * 2)), coefficient = read(2, step * 2 + 1);
  product = take(compute(b, /*multiply=*/true, product, atom));
  Expr term = take(compute(b, /*multiply=*/true, product, coefficient));
  sum = take(compute(b, /*multiply=*/false, sum, term));
  product = coefficient.equals(0).select(product, 1);
  step = step + 1;
  b.create<LLVM::CondBrOp>(step.equals(b.wrap(function.getArgument(3))), exit,
                           ValueRange{}, loop,
                           ValueRange{step, product, sum, overflows});

  b.setInsertionPointToStart(exit);
  Value result = b.create<LLVM::PoisonOp>(getCheckedType(b));
  result = b.create<LLVM::InsertValueOp>(result, Value(sum), 0);
  result = b.create<LLVM::InsertValueOp>(result, Value(overflows), 1);
  b.create<LLVM::ReturnOp>(result);
  return function;
}

Expr HostEmitter::evaluateFromTable(const Extent &extent) {
  llvm::StringMap<int64_t> indices;
  SmallVector<Value> atoms;
  SmallVector<int64_t> steps;
  for (const Extent::Term &term : extent.getTerms()) {
    for (const auto &atom : term.factors) {
      auto [index, isNew] = indices.try_emplace(atom->text, atoms.size());
      if (isNew)
        atoms.push_back(evaluate(*atom));
      steps.append({index->second, 0});
    }
    steps.back() = term.coefficient;
  }
  if (!polynomial)
    polynomial = emitPolynomialFunction(b);
  auto call = b.create<LLVM::CallOp>(
      polynomial,
      ValueRange{b.integer(extent.getConstantTerm()), writeList(atoms),
                 b.getTable(steps), b.integer(std::ssize(steps) / 2)});
  return unlessOverflowed(call.getResult());
}

Expr HostEmitter::evaluateInline(const Extent &extent) {
  std::optional<Expr> sum;
  if (extent.getConstantTerm())
    sum = b.integer(extent.getConstantTerm());
  for (const Extent::Term &term : extent.getTerms()) {
    Expr value = evaluate(*term.factors.front());
    for (const auto &factor : llvm::drop_begin(term.factors))
      value = checked(/*multiply=*/true, value, evaluate(*factor));
    if (term.coefficient != 1)
      value = checked(/*multiply=*/true, value, b.integer(term.coefficient));
    sum = sum ? checked(/*multiply=*/false, *sum, value) : value;
  }
  return sum.value_or(Expr());
}

Expr HostEmitter::evaluate(const Extent::Atom &atom) {
  using Kind = Extent::Atom::Kind;
  if (atom.kind == Kind::Symbol) {
    auto found = scope.symbols.find(atom.name);
    return found != scope.symbols.end()
               ? found->second
               : reject("the symbol " + atom.text + " is not bound");
  }
  if (auto found = scope.evaluated.find(atom.text);
      found != scope.evaluated.end())
    return found->second;

  Expr x = evaluate(atom.operands.front());
  for (const Extent &operand : llvm::drop_begin(atom.operands)) {
    Expr y = evaluate(operand);
    if (atom.kind == Kind::FloorDiv) {
      // A divisor of 0 comes with a check that fails, or with no elements.
      if (!operand.isStatic())
        y = y.max(1);
      Expr quotient = x / y;
      if (atom.lower < 0) {
        Expr below = quotient - 1;
        quotient = (x % y < 0).select(below, quotient);
      }
      x = quotient;
    } else {
      x = atom.kind == Kind::Min   ? x.min(y)
          : atom.kind == Kind::Max ? x.max(y)
                                   : x.equals(1).select(y, x);
    }
  }
  return scope.evaluated[atom.text] = x;
}

Expr HostEmitter::evaluate(const Extent &extent) {
  if (!extent.isValid())
    return reject("an extent or size is too large to represent");
  if (extent.isStatic())
    return b.integer(extent.getConstantTerm());
  std::string text = extent.str();
  if (auto found = scope.evaluated.find(text); found != scope.evaluated.end())
    return found->second;

  size_t factors = 0;
  for (const Extent::Term &term : extent.getTerms())
    factors += term.factors.size();
  Expr value = factors > maxInlineFactors ? evaluateFromTable(extent)
                                          : evaluateInline(extent);
  return scope.evaluated[text] = value;
}
