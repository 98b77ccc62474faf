// Constant attributes, and the symbolic evaluation of small integer tensors.

#include "Folding.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/Support/xxhash.h"

using namespace tenon;
using namespace tenon::nn;

/// Enough for any shape, list of pads or list of axes.
constexpr int64_t smallElements = 64;

static bool isSmall(Type type) {
  auto ranked = dyn_cast<RankedTensorType>(type);
  return ranked && ranked.hasStaticShape() &&
         ranked.getNumElements() <= smallElements;
}

ElementsAttr nn::makeElements(RankedTensorType type, ArrayRef<char> bytes) {
  if (!isSmall(type))
    return makeElements(
        type, HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, 64));
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(
        type, SmallVector<bool>(bytes.begin(), bytes.end()));
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

ElementsAttr nn::makeElements(RankedTensorType type, AsmResourceBlob blob) {
  ArrayRef<char> bytes = blob.getData();
  if (isSmall(type))
    return makeElements(type, bytes);

  // Naming a blob by its content makes printed IR independent of what else the
  // context has held, and stores equal weights once.
  std::string name =
      "w" +
      llvm::utohexstr(llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size())),
                      /*LowerCase=*/true, 16);
  MLIRContext *context = type.getContext();
  auto *entry = DenseResourceElementsHandle::getManagerInterface(context)
                    .getBlobManager()
                    .lookup(name);
  const AsmResourceBlob *known = entry ? entry->getBlob() : nullptr;
  // An empty one has been freed.
  if (known && known->getData().empty())
    entry->setBlob(std::move(blob));
  else if (!known || known->getData() != bytes)
    return DenseResourceElementsAttr::get(type, name, std::move(blob));
  return DenseResourceElementsAttr::get(
      type, {entry, context->getLoadedDialect<BuiltinDialect>()});
}

ElementsAttr nn::getConstant(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>()) {
    if (!isSettled(reshape))
      return {};
    value = reshape.getInput();
  }
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? constant.getValue() : ElementsAttr();
}

ArrayRef<char> nn::getBytes(ElementsAttr elements) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return resource.getData();
  auto dense = cast<DenseElementsAttr>(elements);
  // A dense attribute packs bools into bits and stores a splat once.
  std::string expanded;
  ArrayRef<char> raw = dense.getRawData();
  if (dense.getElementType().isInteger(1))
    llvm::append_range(expanded, dense.getValues<bool>());
  else if (dense.isSplat())
    for (int64_t i = 0, end = dense.getNumElements(); i < end; ++i)
      expanded.append(raw.data(), raw.size());
  else
    return raw;
  StringRef kept = StringAttr::get(elements.getContext(), expanded);
  return {kept.data(), kept.size()};
}

std::optional<double> nn::getFloatSplat(Value value) {
  auto dense = dyn_cast_or_null<DenseFPElementsAttr>(getConstant(value));
  if (!dense || !dense.isSplat() || dense.empty())
    return std::nullopt;
  return dense.getSplatValue<APFloat>().convertToDouble();
}

static bool isUnsigned(Type elementType) {
  return elementType.isUnsignedInteger() || elementType.isInteger(1);
}

std::optional<Shape> nn::getSymbolicValues(Value value) {
  if (auto extents = value.getDefiningOp<ExtentsOp>())
    return Shape(extents.getValues().getValues());
  if (!isSmall(value.getType()))
    return std::nullopt;
  auto dense = dyn_cast_or_null<DenseIntElementsAttr>(getConstant(value));
  if (!dense)
    return std::nullopt;
  Shape values;
  for (const APInt &number : dense) {
    std::optional<int64_t> exact =
        APSInt(number, isUnsigned(dense.getElementType())).tryExtValue();
    if (!exact)
      return std::nullopt;
    values.push_back(*exact);
  }
  return values;
}

OpFoldResult nn::foldToSymbolicValues(Type type, ArrayRef<Extent> values) {
  auto element = dyn_cast<IntegerType>(getElementTypeOrSelf(type));
  if (!element || !isSmall(type) ||
      !llvm::all_of(values, std::mem_fn(&Extent::isValid)))
    return {};
  std::optional<SmallVector<int64_t>> numbers = getStatic(values);
  if (!numbers)
    return element.isSignlessInteger(64)
               ? ExtentsAttr::get(type.getContext(), values)
               : OpFoldResult();

  SmallVector<APInt> elements;
  unsigned width = element.getWidth();
  for (int64_t number : *numbers) {
    if (isUnsigned(element) ? number < 0 || !llvm::isUIntN(width, number)
                            : !llvm::isIntN(width, number))
      return {};
    elements.emplace_back(width, number, !isUnsigned(element));
  }
  return DenseElementsAttr::get(cast<ShapedType>(type), elements);
}

bool nn::isSettled(Operation *op) {
  ShapeContext context = runShapeRule(op);
  return context.getStatus() && context.getConditions().empty() &&
         llvm::equal(context.getResults(), op->getResultTypes()) &&
         hasKnownShape(op->getResult(0));
}

Value nn::foldToInputOfSameType(Operation *op) {
  Value input = op->getOperand(0);
  return input.getType() == op->getResult(0).getType() && isSettled(op)
             ? input
             : Value();
}

const Extent &SymbolicTensor::at(ArrayRef<int64_t> indices) const {
  int64_t position = 0;
  for (auto [size, index] : llvm::zip(shape, indices.take_back(shape.size())))
    position = position * size + (size == 1 ? 0 : index);
  return values[position];
}

OpFoldResult nn::foldSymbolically(
    Operation *op,
    function_ref<Extent(ArrayRef<SymbolicTensor>, SmallVector<int64_t>)>
        element) {
  auto type = cast<ShapedType>(op->getResult(0).getType());
  if (!isSmall(type) || !type.getElementType().isInteger())
    return {};
  SmallVector<SymbolicTensor> operands;
  for (Value operand : op->getOperands()) {
    std::optional<Shape> values = getSymbolicValues(operand);
    if (!values)
      return {};
    operands.push_back(
        {llvm::to_vector(cast<ShapedType>(operand.getType()).getShape()),
         std::move(*values)});
  }
  if (!isSettled(op))
    return {};
  Shape values;
  for (int64_t i = 0; i < type.getNumElements(); ++i)
    values.push_back(
        element(operands, delinearize(i, computeStrides(type.getShape()))));
  return foldToSymbolicValues(type, values);
}
