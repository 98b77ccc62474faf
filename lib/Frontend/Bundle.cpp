// Takes bundles apart, and puts them together.

#include "Bundle.h"

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Support/Limits.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using nn::GraphBuilder;
using nn::TensorExpr;

//===----------------------------------------------------------------------===//
// Kinds
//===----------------------------------------------------------------------===//

/// As `ValueKind::ranks`, for any kind.
static uint64_t getRankBits(const ValueKind &kind) {
  if (!kind.tensor.hasRank())
    return kind.ranks;
  return kind.tensor.getRank() < 64 ? uint64_t(1) << kind.tensor.getRank() : 0;
}

std::optional<ValueKind> ValueKind::join(const ValueKind &other) const {
  if (isSequence != other.isSequence || isText != other.isText ||
      isMap != other.isMap)
    return std::nullopt;
  ValueKind both = isVacant && !other.isVacant ? other : *this;
  both.isOptional = isOptional || other.isOptional;
  if (isVacant || other.isVacant)
    return both;
  Type element = tensor.getElementType();
  if (element != other.tensor.getElementType())
    return std::nullopt;
  if (!tensor.hasRank() || !other.tensor.hasRank() ||
      tensor.getRank() != other.tensor.getRank()) {
    uint64_t first = getRankBits(*this), second = getRankBits(other);
    both.ranks = first && second ? first | second : 0;
    both.tensor = UnrankedTensorType::get(element);
    return both;
  }
  SmallVector<int64_t> shape;
  for (auto [a, b] : llvm::zip(tensor.getShape(), other.tensor.getShape()))
    shape.push_back(a == b ? a : ShapedType::kDynamic);
  both.tensor = RankedTensorType::get(shape, element);
  return both;
}

SmallVector<StringRef> ValueKind::getPartRoles() const {
  if (isMap)
    return {"keys", "values"};
  SmallVector<StringRef> roles;
  if (isOptional)
    roles.push_back("presence");
  if (isSequence)
    roles.push_back("shapes");
  roles.push_back(isSequence ? "elements" : isText ? "strings" : "");
  return roles;
}

std::string ValueKind::describe() const {
  if (isMap)
    return "a map, or a sequence of maps";
  return std::string(isOptional ? "an optional " : "a ") +
         (isSequence ? "sequence of " : "tensor of ") +
         (isText ? "strings" : nn::getDTypeName(tensor.getElementType()));
}

//===----------------------------------------------------------------------===//
// Bundles
//===----------------------------------------------------------------------===//

/// The flags of a bundle, each with the name of its attribute on a marker.
static std::array<std::pair<StringRef, bool *>, 6> getFlags(Bundle &bundle) {
  return {{{"optional", &bundle.kind.isOptional},
           {"sequence", &bundle.kind.isSequence},
           {"text", &bundle.kind.isText},
           {"map", &bundle.kind.isMap},
           {"vacant", &bundle.kind.isVacant},
           {"list", &bundle.isList}}};
}

Bundle Bundle::of(Value value) {
  Bundle bundle;
  if (!isBundle(value)) {
    // A symbol may mean nothing where the kind is used.
    if (auto type = value ? dyn_cast<RankedTensorType>(value.getType())
                          : RankedTensorType())
      bundle.kind.tensor =
          RankedTensorType::get(type.getShape(), type.getElementType());
    bundle.tensors = {value};
    return bundle;
  }
  Operation *marker = value.getDefiningOp();
  for (auto [name, flag] : getFlags(bundle))
    *flag = marker->hasAttr(name);
  bundle.kind.tensor =
      cast<ShapedType>(marker->getAttrOfType<TypeAttr>("tensor").getValue());
  if (auto ranks = marker->getAttrOfType<IntegerAttr>("ranks"))
    bundle.kind.ranks = ranks.getInt();
  if (bundle.kind.isOptional)
    bundle.present = marker->getOperand(0);
  bundle.tensors = marker->getOperands().drop_front(bundle.kind.isOptional);
  return bundle;
}

Bundle Bundle::ofList(Type element, ArrayRef<Value> tensors) {
  Bundle list{{.isVacant = true, .tensor = UnrankedTensorType::get(element)}};
  for (Value tensor : tensors)
    if (tensor)
      list.kind = list.kind.join(of(tensor).kind).value_or(list.kind);
  list.kind.isSequence = list.isList = true;
  list.tensors.assign(tensors.begin(), tensors.end());
  return list;
}

Bundle Bundle::ofText(Value bytes) {
  Bundle text = of(bytes);
  text.kind.isText = true;
  return text;
}

Bundle Bundle::fromParts(const ValueKind &kind, ArrayRef<Value> &parts) {
  Bundle bundle{kind};
  if (kind.isOptional)
    bundle.present = parts.consume_front();
  if (kind.isSequence || kind.isMap)
    bundle.tensors.push_back(parts.consume_front());
  bundle.tensors.push_back(parts.consume_front());
  return bundle;
}

Value Bundle::toValue(GraphBuilder &graph) const {
  if (!kind.isOptional && !kind.isSequence && !kind.isText && !kind.isMap)
    return tensors.front();
  SmallVector<Value> operands(kind.isOptional, present);
  operands.append(tensors);
  if (llvm::is_contained(operands, Value()))
    return {};
  OpBuilder &builder = graph.getBuilder();
  auto marker = builder.create<UnrealizedConversionCastOp>(
      graph.getLoc(), builder.getNoneType(), operands);
  Bundle flags{kind, {}, isList};
  for (auto [name, flag] : getFlags(flags))
    if (*flag)
      marker->setAttr(name, builder.getUnitAttr());
  marker->setAttr("tensor", TypeAttr::get(kind.tensor));
  marker->setAttr("ranks",
                  builder.getI64IntegerAttr(static_cast<int64_t>(kind.ranks)));
  return marker.getResult(0);
}

/// Zeros, with no elements along a dynamic axis.
static Value makeZeros(GraphBuilder &graph, ArrayRef<int64_t> shape,
                       Type element) {
  nn::Shape extents;
  for (int64_t size : shape)
    extents.push_back(ShapedType::isDynamic(size) ? 0 : size);
  SmallVector<char> zero(nn::getElementBytes(element));
  return TensorExpr(graph, graph.constant(nn::makeElements(
                               RankedTensorType::get({}, element), zero)))
      .broadcast(extents);
}

static SmallVector<Value> packList(GraphBuilder &graph, ArrayRef<Value> list,
                                   Type element) {
  if (list.empty())
    return {makeZeros(graph, {0, 0}, graph.getBuilder().getI64Type()),
            makeZeros(graph, {0}, element)};
  size_t width = 0;
  for (Value tensor : list)
    width = std::max(width, nn::getShape(tensor).size());
  nn::Shape table;
  SmallVector<Value> flat;
  for (Value tensor : list) {
    nn::Shape shape = nn::getShape(tensor);
    flat.push_back(graph.reshape(tensor, nn::product(shape)));
    shape.resize(width, -1);
    table.append(shape);
  }
  return {graph.reshape(graph.extents(table),
                        {std::ssize(list), static_cast<int64_t>(width)}),
          graph.create("concat", flat, graph.intAttr("axis", 0))};
}

SmallVector<Value> Bundle::getParts(GraphBuilder &graph,
                                    const ValueKind &as) const {
  SmallVector<Value> parts;
  if (as.isOptional)
    parts.push_back(kind.isOptional
                        ? present
                        : graph.scalar(1, graph.getBuilder().getI1Type()));
  Type element = as.tensor.getElementType();
  if (kind.isSequence && (isList || kind.isVacant))
    parts.append(packList(
        graph, kind.isVacant ? ArrayRef<Value>() : ArrayRef(tensors), element));
  else if (kind.isVacant)
    parts.push_back(makeZeros(
        graph, as.tensor.hasRank() ? as.tensor.getShape() : ArrayRef<int64_t>(),
        element));
  else
    parts.append(tensors);
  return parts;
}

FailureOr<Bundle> Bundle::unwrap(GraphBuilder &graph,
                                 const Twine &message) const {
  if (kind.isOptional && failed(graph.require(present, message)))
    return failure();
  Bundle inner = *this;
  inner.kind.isOptional = false;
  if (kind.isVacant && !kind.isSequence) {
    inner.tensors = getParts(graph, inner.kind);
    inner.kind.isVacant = false;
  }
  return inner;
}

Value tenon::makeTextBytes(GraphBuilder &graph, ArrayRef<int64_t> shape,
                           ArrayRef<StringRef> strings) {
  size_t width = 0;
  for (StringRef string : strings) {
    width = std::max(width, string.size());
    if (string.contains('\0') ||
        width > limits::expandedBytes / strings.size()) {
      emitNodeError(graph.getLoc())
          << (string.contains('\0')
                  ? "a string with a zero byte is not supported"
                  : "the strings pass 2 GiB when padded to one length");
      return {};
    }
  }
  std::vector<char> bytes(strings.size() * width);
  for (auto [index, string] : llvm::enumerate(strings))
    llvm::copy(string, bytes.data() + index * width);
  SmallVector<int64_t> padded(shape);
  padded.push_back(static_cast<int64_t>(width));
  Type byte = graph.getBuilder().getIntegerType(8, /*isSigned=*/false);
  return graph.constant(
      nn::makeElements(RankedTensorType::get(padded, byte), bytes));
}
