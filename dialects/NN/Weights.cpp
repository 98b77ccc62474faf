// Finds which resources are still in use, and empties the others.

#include "tenon/Dialect/NN/Weights.h"

#include "mlir/IR/BuiltinDialect.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Files.h"

#include <malloc.h>

using namespace tenon;
using namespace tenon::nn;

static thread_local WeightScope *innermost = nullptr;

SmallVector<Weight *> nn::getWeights(MLIRContext &context) {
  DialectResourceBlobManager &manager =
      DenseResourceElementsHandle::getManagerInterface(&context)
          .getBlobManager();
  SmallVector<Weight *> weights;
  manager.getBlobMap([&](const llvm::StringMap<Weight> &entries) {
    for (const auto &entry : entries)
      if (const AsmResourceBlob *blob = entry.second.getBlob();
          blob && !blob->getData().empty())
        weights.push_back(const_cast<Weight *>(&entry.second));
  });
  return weights;
}

DenseSet<Weight *> nn::findWeights(Operation *root) {
  DenseSet<Weight *> found;
  AttrTypeWalker walker;
  walker.addWalk([&](DenseResourceElementsAttr elements) {
    found.insert(elements.getRawHandle().getResource());
  });
  root->walk([&](Operation *op) { walker.walk(op->getAttrDictionary()); });
  for (Value operand : root->getOperands()) {
    while (auto reshape = operand.getDefiningOp<ReshapeOp>())
      operand = reshape.getInput();
    if (auto constant = operand.getDefiningOp<ConstantOp>())
      walker.walk(constant.getValue());
  }
  return found;
}

void nn::freeWeight(Weight &weight) {
  const AsmResourceBlob *blob = weight.getBlob();
  // Other weights may keep the rest of its data file alive.
  if (blob)
    MappedBytes::discard({blob->getData().data(), blob->getData().size()});
  bool isLarge = blob && blob->getData().size() >= 1 << 20;
  // Assigning to a blob frees what it held.
  weight.setBlob(AsmResourceBlob());
  // Once glibc has seen a large block freed, it keeps later ones for itself.
  if (isLarge)
    malloc_trim(0);
}

WeightScope::WeightScope(MLIRContext &context)
    : outer(std::exchange(innermost, this)),
      older(llvm::from_range, getWeights(context)) {}

WeightScope::~WeightScope() { innermost = outer; }

bool WeightScope::owns(ModuleOp module, Weight *weight) {
  return innermost && innermost->owner == module &&
         !innermost->older.contains(weight);
}

void WeightScope::release(ModuleOp module, Weight *weight) {
  if (owns(module, weight))
    freeWeight(*weight);
}

void WeightScope::releaseUnused(ModuleOp module) {
  if (!innermost || innermost->owner != module)
    return;
  SmallVector<Weight *> weights = getWeights(*module.getContext());
  if (weights.size() == innermost->older.size())
    return;
  DenseSet<Weight *> used = findWeights(module);
  for (Weight *weight : weights)
    if (!used.contains(weight))
      release(module, weight);
}
