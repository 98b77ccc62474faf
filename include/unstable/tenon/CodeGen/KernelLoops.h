// What the builders of CPU and accelerator kernels share: elements behind
// pointers, epilogues and structured control flow.

#ifndef TENON_CODEGEN_KERNELLOOPS_H
#define TENON_CODEGEN_KERNELLOOPS_H

#include "mlir/Transforms/DialectConversion.h"
#include "tenon/Dialect/Exec/Packing.h"
#include "tenon/Dialect/NN/LoopBuilder.h"

namespace tenon::codegen {
using nn::Expr;

/// Emits one kernel's ops. Tensors are named by the values in its body.
class KernelLoops : public nn::LoopBuilder, public plan::KernelOps {
public:
  using Values = SmallVector<Expr>;

  explicit KernelLoops(const plan::KernelOps &ops);

  /// What a launch of the code so far needs.
  const exec::Launch &getLaunch() const { return launch; }

  // The plain lowering's view. Storing the anchor's result runs the epilogue.
  Expr extent(const nn::Extent &extent) override;
  Expr load(Value tensor, ArrayRef<Expr> indices) override;
  void store(Value tensor, ArrayRef<Expr> indices, Expr value) override;

  /// Computes elementwise `ops` in order and gives the last result. `known`
  /// holds the anchor's value if needed, and `read` loads any other operand.
  Expr computeElements(ArrayRef<Operation *> ops, DenseMap<Value, Value> known,
                       function_ref<Expr(Value)> read);

  // Addresses.
  virtual Value getInput(Value tensor);
  Value getOutput(unsigned index = 0);
  /// A copy of an input that `isConstant`, in another order.
  Value getPacked(Value tensor, exec::Packing packing);
  Value getPacked(Value tensor, const exec::Panels &panels) {
    return getPacked(tensor, panels.get(getContext()));
  }
  Value getPacked(Value tensor, const exec::Interleaving &interleaving) {
    return getPacked(tensor, interleaving.get(getContext()));
  }
  /// `pointer` moved on by `offset` elements, floats by default.
  Value advance(Value pointer, const Expr::Operand &offset, Type element = {});

  Expr loadScalar(Value pointer, Type element = {});
  void storeScalar(Value pointer, Expr value);

  /// x * y + z, in one rounding where the target can.
  Expr fma(Expr x, const Expr::Operand &y, const Expr::Operand &z);
  /// With the highest power's coefficient first.
  Expr polynomial(Expr x, ArrayRef<double> coefficients);

  Values forRange(Expr begin, Expr end, int64_t step, ArrayRef<Expr> initial,
                  function_ref<Values(Expr, Values)> body);
  void when(Expr condition, function_ref<void()> onTrue,
            function_ref<void()> onFalse = nullptr);
  Values choose(Expr condition, function_ref<Values()> onTrue,
                function_ref<Values()> onFalse);
  /// Whether a bool, or any lane of a vector of them, is true.
  Expr isAnySet(Expr flags);

protected:
  /// One step of `computeElements`, which a machine may have a faster way for.
  virtual Value computeElement(Operation *op, ValueRange operands) {
    return cast<nn::Elementwise>(op).compute(*this, operands);
  }
  /// The value of one of `launch.parameters`, to which it is added if need be.
  virtual Value getParameter(Attribute parameter) = 0;
  /// The row-major position of an element.
  virtual Expr getPosition(ArrayRef<nn::Extent> shape, ArrayRef<Expr> indices) {
    return linearize(shape, indices);
  }

  Type getStorageType(Type element);
  static Expr fromStorage(Expr value, Type element);
  static Expr toStorage(Expr value);

  exec::Launch launch;
};

/// `count` modulo `divisor`, if that is the same in every run.
std::optional<int64_t> getRemainder(const nn::Extent &count, int64_t divisor);

/// exp of f32, or a vector of it, that is NaN or at most 0. It takes half the
/// instructions of the general one. With `flush`, results below 1e-35 may be 0,
/// and none is subnormal.
Expr expOfNegative(KernelLoops &b, Expr x, bool flush = false);

/// Replaces each exp, erf, erfc and tanh in `function` on f32. If `type` is a
/// vector, it replaces all elementary functions on vectors of f32 instead.
void expandFloatMath(KernelLoops &b, Operation *function, Type type);

/// Emitters make a constant at each use. Merging them halves all later work.
void mergeDuplicates(Operation *root);

/// Turns the `scf` ops in `root` into blocks. Structured loops cannot return,
/// so until now each check has been a `cf.assert` whose message spells its
/// number. A failed one branches to a block that `leave` fills.
LogicalResult
flattenControlFlow(Operation *root,
                   function_ref<void(ImplicitLocOpBuilder &, int check)> leave);

/// Converts all of `root`, and leaves no cast between the old and new types.
LogicalResult convertFully(Operation *root, const ConversionTarget &target,
                           RewritePatternSet patterns);

} // namespace tenon::codegen

#endif // TENON_CODEGEN_KERNELLOOPS_H
