// Builds the `gpu.func` for one kernel: its parameters, threads and memory.

#ifndef TENON_TARGET_GPU_DEVICEBUILDER_H
#define TENON_TARGET_GPU_DEVICEBUILDER_H

#include "../../CodeGen/KernelLoops.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "tenon/CodeGen/KernelLoops.h"

namespace tenon::accel {
using nn::Expr;
using nn::Extent;
using nn::Indices;
using nn::Shape;

/// The threads of a block that works together. It is the most that nearly every
/// GPU allows.
constexpr int64_t blockThreads = 256;
/// The floats in the widest load and store, which is called a quad here.
constexpr int64_t quadLanes = 4;

class DeviceBuilder;

/// What differs between the GPU back ends until their kernels are emitted.
struct Language {
  /// The back end's name.
  StringRef device;
  /// The 8-byte words that a kernel's parameters may take, and an address does.
  size_t parameterWords, addressWords;
  bool hasTensorCores = false;
  /// If set, rewrites each finished function.
  void (*expand)(DeviceBuilder &, gpu::GPUFuncOp) = nullptr;
  /// Whether an op may be left after that.
  bool (*supports)(Operation *);
};

/// A kernel's grid and blocks have one axis. An address is a multiple of 16.
class DeviceBuilder final : public codegen::KernelLoops {
public:
  /// Adds a function at the end of `module`.
  DeviceBuilder(gpu::GPUModuleOp module, StringRef name,
                const plan::KernelOps &ops);
  gpu::GPUFuncOp finish();

  /// A thread whose check fails leaves, so a kernel with a barrier has none.
  void check(Expr condition, StringRef message) override;
  /// Gives each iteration a thread of its own.
  void forEach(ArrayRef<Extent> shape, Body body) override;

  // Threads.
  /// Launches one block for each position in `grid`, and gives this one's.
  Indices getBlock(ArrayRef<Extent> grid);
  Expr getThread();
  void barrier();
  /// The quotient and remainder of an index that is not negative.
  std::pair<Expr, Expr> divide(Expr value, const Extent &divisor);

  // Tensors.
  /// Reads a float input at a row-major position.
  Expr loadAt(Value tensor, Expr position);
  /// Reads a float, or a quad whose `position` is a multiple of 4.
  Expr loadAt(Value pointer, Expr position, bool isQuad);
  /// Runs the epilogue on one element of the anchor's result, and stores it.
  void storeAt(Expr position, Expr value);
  /// `compute()` where `condition` holds, and else 0 of a float or a quad.
  Expr orZero(Expr condition, bool isQuad, function_ref<Expr()> compute);

  // A block's shared memory. A vector's position is a multiple of its lanes.
  Value allocateShared(int64_t count, Type element = {});
  Expr loadShared(Value memory, Expr position, int64_t lanes = 1);
  void storeShared(Value memory, Expr position, Expr value);

  // Quads.
  VectorType getQuadType();
  Expr splat(Expr scalar);
  Expr getLane(Expr quad, int64_t lane);
  Expr makeQuad(function_ref<Expr(int64_t)> lane);

private:
  Expr getPosition(ArrayRef<Extent> shape, ArrayRef<Expr> indices) override;
  Indices locate(ArrayRef<Extent> shape, Expr position);
  Value getParameter(Attribute parameter) override;

  gpu::GPUFuncOp function;
  /// The latest position that was split into indices. A tensor of that shape
  /// is read there with no division.
  struct {
    Shape shape;
    Indices indices;
    Expr position;
  } located;
};

/// Whether `count` is a multiple of 4 in every run.
inline bool fillsQuads(const Extent &count) {
  return codegen::getRemainder(count, quadLanes) == 0;
}

} // namespace tenon::accel

#endif // TENON_TARGET_GPU_DEVICEBUILDER_H
