// The attributes of the plan dialect, and those that it puts on other ops.

#include "mlir/IR/DialectImplementation.h"
#include "tenon/Dialect/Plan/Plan.h"

#include "tenon/Dialect/NN/NarrowFloats.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace tenon;
using namespace tenon::plan;

/// Unlike ODS's own lists, this may be empty.
static ParseResult parseAxes(AsmParser &parser, SmallVector<int64_t> &axes) {
  for (int64_t axis = 0;;) {
    OptionalParseResult parsed = parser.parseOptionalInteger(axis);
    if (!parsed.has_value() || failed(*parsed))
      return failure(parsed.has_value());
    axes.push_back(axis);
    (void)parser.parseOptionalComma();
  }
}

static void printAxes(AsmPrinter &printer, ArrayRef<int64_t> axes) {
  llvm::interleaveComma(axes, printer);
}

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/Plan/PlanAttributes.cpp.inc"

void PlanDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "tenon/Dialect/Plan/PlanAttributes.cpp.inc"
      >();
}

std::string ScheduleAttr::str() const {
  return llvm::formatv("{0}x{1}b{2}", getRows(), getVectors(), getEighths());
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> fail,
                                   int64_t rows, int64_t vectors,
                                   int64_t eighths, StringAttr) {
  // No processor has more vector registers.
  constexpr int64_t most = 32;
  for (int64_t number : {rows, vectors, eighths})
    if (number < 1 || number > most)
      return fail() << "a schedule's numbers must be from 1 to " << most
                    << ", but one is " << number;
  return success();
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> fail,
                                 ArrayRef<int64_t> order,
                                 ArrayRef<int64_t> tiled,
                                 ArrayRef<int64_t> tiles) {
  auto isAxis = [&](int64_t axis) {
    return axis >= 0 && axis < std::ssize(order);
  };
  auto areDistinctAxes = [&](ArrayRef<int64_t> axes) {
    return llvm::all_of(axes, [&](int64_t axis) {
      return isAxis(axis) && llvm::count(axes, axis) == 1;
    });
  };
  if (!areDistinctAxes(order))
    return fail() << "a layout's order must name each axis once";
  if (!areDistinctAxes(tiled) || tiled.size() != tiles.size())
    return fail() << "a layout must tile distinct axes, with one size for each";
  constexpr int64_t largestTile = 1 << 16;
  for (int64_t tile : tiles)
    if (tile < 1 || tile > largestTile)
      return fail() << "a layout's tile must be from 1 to " << largestTile
                    << ", but one is " << tile;
  return success();
}

LogicalResult PlanDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringAttr name = attribute.getName();
  Attribute value = attribute.getValue();
  auto need = [&](bool holds, StringRef what) -> LogicalResult {
    if (holds)
      return success();
    return op->emitOpError("needs ") << what << " in " << name;
  };
  if (name == plan::deviceAttrName || name == plan::reasonAttrName)
    return need(isa<StringAttr>(value), "a string");
  if (name == plan::storageAttrName) {
    auto type = dyn_cast<TypeAttr>(value);
    return need(type && (nn::isHalf(type.getValue()) ||
                         type.getValue().isSignlessInteger(8)),
                "f16, bf16 or i8");
  }
  if (name == plan::plainAttrName || name == plan::boundedAttrName)
    return need(isa<UnitAttr>(value), "no value");
  if (name == plan::tiedAttrName)
    return need(isa<nn::GatherOp>(op) && isa<UnitAttr>(value),
                "to be a gather, with no value");
  if (name == plan::layoutsAttrName)
    return need(isa<PartitionAttr>(value), "a #plan.partition");
  if (name == plan::pinsAttrName) {
    auto pins = dyn_cast<DictionaryAttr>(value);
    return need(pins && llvm::all_of(pins,
                                     [](NamedAttribute pin) {
                                       return isa<StringAttr>(pin.getValue());
                                     }),
                "a dictionary of strings");
  }
  if (name == plan::pairedAttrName)
    return need(isa<nn::ConvOp, nn::MatMulOp>(op) && isa<UnitAttr>(value),
                "to be a convolution or a matmul, with no value");
  if (name == plan::winogradAttrName) {
    auto side = dyn_cast<IntegerAttr>(value);
    return need(isa<nn::ConvOp>(op) && side &&
                    (side.getValue() == 2 || side.getValue() == 4),
                "to be a convolution, with 2 or 4");
  }
  return op->emitOpError("has the unknown attribute ") << name;
}

LogicalResult PlanDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned,
                                                    NamedAttribute attribute) {
  return verifyOperationAttribute(op, attribute);
}
