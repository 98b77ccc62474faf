// The storage and syntax of #nn.extents.

#include "mlir/IR/DialectImplementation.h"
#include "tenon/Dialect/NN/NN.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace tenon;
using namespace tenon::nn;

struct nn::detail::ExtentsAttrStorage : AttributeStorage {
  using KeyTy = ArrayRef<Extent>;

  explicit ExtentsAttrStorage(KeyTy key) : values(key) {}
  bool operator==(KeyTy key) const { return key == KeyTy(values); }
  static ExtentsAttrStorage *construct(AttributeStorageAllocator &allocator,
                                       KeyTy key) {
    return new (allocator.allocate<ExtentsAttrStorage>())
        ExtentsAttrStorage(key);
  }

  std::vector<Extent> values;
};

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/NN/NNAttributes.cpp.inc"

void NNDialect::registerAttributes() { addAttributes<ExtentsAttr>(); }

ArrayRef<Extent> ExtentsAttr::getValues() const { return getImpl()->values; }

static ParseResult parseSum(AsmParser &parser, Extent &result);

static ParseResult parseList(AsmParser &parser, AsmParser::Delimiter delimiter,
                             Shape &list) {
  return parser.parseCommaSeparatedList(
      delimiter, [&] { return parseSum(parser, list.emplace_back()); });
}

static ParseResult parseFactor(AsmParser &parser, Extent &result) {
  int64_t number = 0;
  OptionalParseResult isNumber = parser.parseOptionalInteger(number);
  if (isNumber.has_value()) {
    result = number;
    return *isNumber;
  }

  SMLoc loc = parser.getCurrentLocation();
  std::string name;
  Shape operands;
  if (parser.parseKeywordOrString(&name) ||
      parseList(parser, AsmParser::Delimiter::OptionalParen, operands))
    return failure();
  if (operands.empty()) {
    result = Extent::symbol(name);
    return success();
  }
  auto combine = llvm::StringSwitch<decltype(&Extent::min)>(name)
                     .Case("div", Extent::floorDiv)
                     .Case("min", Extent::min)
                     .Case("max", Extent::max)
                     .Case("broadcast", Extent::broadcast)
                     .Default(nullptr);
  if (!combine)
    return parser.emitError(loc)
           << "expected div, min, max or broadcast, but found '" << name << "'";
  if (operands.size() == 1)
    return parser.emitError(loc) << name << " needs at least two operands";
  result = operands.front();
  for (const Extent &operand : llvm::drop_begin(operands))
    result = combine(result, operand);
  return success();
}

static ParseResult parseSum(AsmParser &parser, Extent &result) {
  SMLoc loc = parser.getCurrentLocation();
  result = 0;
  for (int sign = 1; sign;) {
    Extent term = sign, factor;
    do {
      if (parseFactor(parser, factor))
        return failure();
      term = term * factor;
    } while (succeeded(parser.parseOptionalStar()));
    result = result + term;
    sign = succeeded(parser.parseOptionalPlus())    ? 1
           : succeeded(parser.parseOptionalMinus()) ? -1
                                                    : 0;
  }
  if (!result.isValid())
    return parser.emitError(
        loc, "the extent overflows, or its divisor is not positive");
  return success();
}

Attribute ExtentsAttr::parse(AsmParser &parser, Type) {
  Shape values;
  if (parseList(parser, AsmParser::Delimiter::LessGreater, values))
    return {};
  return get(parser.getContext(), values);
}

void ExtentsAttr::print(AsmPrinter &printer) const {
  printer << '<';
  llvm::interleaveComma(getValues(), printer,
                        [&](const Extent &value) { printer << value.str(); });
  printer << '>';
}
