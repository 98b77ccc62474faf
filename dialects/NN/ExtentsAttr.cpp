// The storage, syntax and bytecode of #nn.extents.
//
// The attribute that holds one named atom defines it, and all others refer to
// that attribute. So each formula is written once, as an alias in text.

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/DialectImplementation.h"
#include "tenon/Dialect/NN/NN.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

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

ArrayRef<Extent> ExtentsAttr::getValues() const { return getImpl()->values; }

using Kind = Extent::Atom::Kind;

/// The named atom that `attribute` defines, or null.
static const Extent::Atom *getDefined(Attribute attribute) {
  auto extents = dyn_cast<ExtentsAttr>(attribute);
  const Extent::Atom *atom = extents && extents.getValues().size() == 1
                                 ? extents.getValues()[0].getAtom()
                                 : nullptr;
  return atom && atom->isNamed() ? atom : nullptr;
}

//===----------------------------------------------------------------------===//
// Text
//===----------------------------------------------------------------------===//

static ParseResult parseSum(AsmParser &parser, Extent &result);

static ParseResult parseReference(AsmParser &parser, Extent &result) {
  SMLoc loc = parser.getCurrentLocation();
  Attribute attribute;
  OptionalParseResult found = parser.parseOptionalAttribute(attribute);
  if (found.has_value() && failed(*found))
    return failure();
  auto extents = dyn_cast_or_null<ExtentsAttr>(attribute);
  if (!extents || extents.getValues().size() != 1)
    return parser.emitError(
        loc, "expected a number, a symbol or the alias of one extent");
  result = extents.getValues()[0];
  return success();
}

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

  if (succeeded(parser.parseOptionalLParen())) {
    if (parseSum(parser, result))
      return failure();
    result = Extent::apply(Kind::Sum, result);
    return parser.parseRParen();
  }

  SMLoc loc = parser.getCurrentLocation();
  std::string name;
  if (failed(parser.parseOptionalKeywordOrString(&name)))
    return parseReference(parser, result);
  Shape operands;
  if (parseList(parser, AsmParser::Delimiter::OptionalParen, operands))
    return failure();
  if (operands.empty()) {
    result = Extent::symbol(name);
    return success();
  }
  Kind kind = llvm::StringSwitch<Kind>(name)
                  .Case("div", Kind::FloorDiv)
                  .Case("min", Kind::Min)
                  .Case("max", Kind::Max)
                  .Case("broadcast", Kind::Broadcast)
                  .Default(Kind::Symbol);
  if (kind == Kind::Symbol)
    return parser.emitError(loc)
           << "expected div, min, max or broadcast, but found '" << name << "'";
  if (operands.size() == 1)
    return parser.emitError(loc) << name << " needs at least two operands";
  result = Extent::apply(kind, operands);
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
  // Diagnostics have no aliases, and the whole formula may be exponentially
  // long.
  auto printName = [&](const Extent &named) {
    if (failed(printer.printAlias(get(getContext(), named))))
      printer << named.str();
  };
  printer << '<';
  if (const Extent::Atom *atom = getDefined(*this))
    atom->print(printer.getStream(), printName);
  else
    llvm::interleaveComma(getValues(), printer, [&](const Extent &value) {
      value.print(printer.getStream(), printName);
    });
  printer << '>';
}

namespace {
struct Aliases : OpAsmDialectInterface {
  explicit Aliases(Dialect *dialect) : OpAsmDialectInterface(dialect) {}

  AliasResult getAlias(Attribute attribute, raw_ostream &name) const final {
    if (!getDefined(attribute))
      return AliasResult::NoAlias;
    name << "extent";
    return AliasResult::FinalAlias;
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Bytecode
//===----------------------------------------------------------------------===//

namespace {
/// Each factor of a polynomial is an attribute of its own. A list with no named
/// atom is left to MLIR, which stores its text.
struct Bytecode : BytecodeDialectInterface {
  explicit Bytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}

  LogicalResult writeAttribute(Attribute attribute,
                               DialectBytecodeWriter &writer) const final;
  Attribute readAttribute(DialectBytecodeReader &reader) const final;
};
} // namespace

/// Stands in the place of an atom's kind.
constexpr auto listCode = static_cast<uint64_t>(Kind::Symbol);

static bool hasNamedAtom(const Extent &extent) {
  bool found = false;
  extent.print(llvm::nulls(), [&](const Extent &) { found = true; });
  return found;
}

LogicalResult Bytecode::writeAttribute(Attribute attribute,
                                       DialectBytecodeWriter &writer) const {
  auto extents = dyn_cast<ExtentsAttr>(attribute);
  if (!extents || llvm::none_of(extents.getValues(), hasNamedAtom))
    return failure();
  ArrayRef<Extent> values = extents.getValues();
  const Extent::Atom *atom = values.size() == 1 ? values[0].getAtom() : nullptr;
  writer.writeVarInt(atom ? static_cast<uint64_t>(atom->kind) : listCode);
  writer.writeList(
      atom ? ArrayRef(atom->operands) : values, [&](const Extent &value) {
        writer.writeSignedVarInt(value.getConstantTerm());
        writer.writeList(value.getTerms(), [&](const Extent::Term &term) {
          writer.writeSignedVarInt(term.coefficient);
          writer.writeList(term.factors, [&](const auto &factor) {
            writer.writeAttribute(
                ExtentsAttr::get(getContext(), Extent::of(factor)));
          });
        });
      });
  return success();
}

/// Reads a number and a list, and folds them with `combine`.
static LogicalResult readFolded(DialectBytecodeReader &reader, Extent &result,
                                function_ref<LogicalResult(Extent &)> readItem,
                                auto combine) {
  int64_t first = 0;
  SmallVector<Extent> items;
  if (failed(reader.readSignedVarInt(first)) ||
      failed(reader.readList(items, readItem)))
    return failure();
  result = std::accumulate(items.begin(), items.end(), Extent(first), combine);
  return success();
}

Attribute Bytecode::readAttribute(DialectBytecodeReader &reader) const {
  auto readFactor = [&](Extent &factor) {
    ExtentsAttr one;
    if (failed(reader.readAttribute(one)))
      return failure();
    factor = product(one.getValues());
    return success();
  };
  auto readTerm = [&](Extent &term) {
    return readFolded(reader, term, readFactor, std::multiplies<>());
  };
  auto readSum = [&](Extent &sum) {
    return readFolded(reader, sum, readTerm, std::plus<>());
  };
  uint64_t code = 0;
  SmallVector<Extent> values;
  if (failed(reader.readVarInt(code)) ||
      failed(reader.readList(values, readSum)))
    return {};
  if (code != listCode)
    values = {code <= static_cast<uint64_t>(Kind::Sum) && !values.empty()
                  ? Extent::apply(static_cast<Kind>(code), values)
                  : Extent::invalid()};
  if (llvm::all_of(values, std::mem_fn(&Extent::isValid)))
    return ExtentsAttr::get(getContext(), values);
  reader.emitError("an extent is not valid");
  return {};
}

void NNDialect::registerAttributes() {
  addAttributes<ExtentsAttr>();
  addInterfaces<Aliases, Bytecode>();
}
