// Extents as text.

#include "tenon/Dialect/NN/Extent.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <set>

using namespace tenon;
using namespace tenon::nn;

static void printSymbol(llvm::raw_ostream &stream, StringRef name) {
  auto isWordChar = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!name.empty() && !llvm::isDigit(name[0]) &&
      llvm::all_of(name, isWordChar)) {
    stream << name;
    return;
  }
  stream << '"';
  llvm::printEscapedString(name, stream);
  stream << '"';
}

void Extent::Atom::print(llvm::raw_ostream &stream,
                         NamePrinter printName) const {
  if (kind == Kind::Symbol)
    return printSymbol(stream, name);
  constexpr std::array functions{"", "div", "min", "max", "broadcast", ""};
  stream << functions[static_cast<int>(kind)] << '(';
  llvm::interleaveComma(operands, stream, [&](const Extent &operand) {
    operand.print(stream, printName);
  });
  stream << ')';
}

void Extent::print(llvm::raw_ostream &stream, NamePrinter printName) const {
  if (!valid) {
    stream << '?';
    return;
  }
  bool isFirst = true;
  auto printTerm = [&](const Term &term) {
    // The lowest integer has no positive twin to print after a minus.
    bool subtract =
        term.coefficient < 0 && term.coefficient != INT64_MIN && !isFirst;
    if (!std::exchange(isFirst, false))
      stream << (subtract ? " - " : " + ");
    llvm::ListSeparator times("*");
    if (int64_t number = subtract ? -term.coefficient : term.coefficient;
        number != 1 || term.factors.empty())
      stream << times << number;
    for (const auto &atom : term.factors) {
      stream << times;
      if (atom->isNamed())
        printName(of(atom));
      else if (StringRef(atom->text).contains('$'))
        atom->print(stream, printName);
      else
        stream << atom->text;
    }
  };
  llvm::for_each(getTerms(), printTerm);
  if (constant || isFirst)
    printTerm({constant, {}});
}

std::string Extent::str() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  print(stream, [&](const Extent &named) { stream << named.getAtom()->text; });
  return text;
}

std::string Extent::describe() const {
  // The symbols of a model's own may be long, and their names are what helps.
  constexpr size_t mostCharacters = 60, mostSymbols = 4;
  std::string text;
  llvm::raw_string_ostream stream(text);
  bool hasNames = false;
  print(stream, [&](const Extent &) { hasNames = true; });
  if (getSymbol() || (!hasNames && text.size() <= mostCharacters))
    return text;

  std::set<StringRef> unique;
  walkSymbols([&](StringRef symbol) { unique.insert(symbol); });
  SmallVector<StringRef> symbols(unique.begin(), unique.end());
  if (symbols.size() > mostSymbols) {
    symbols.truncate(mostSymbols);
    symbols.back() = "...";
  }
  return "f(" + llvm::join(symbols, ", ") + ")";
}

std::pair<StringRef, int32_t> nn::splitSymbol(StringRef symbol) {
  auto [label, digits] = symbol.rsplit('#');
  int32_t number = 0;
  if (digits.getAsInteger(10, number) || joinSymbol(label, number) != symbol)
    return {symbol, 0};
  return {label, number};
}

std::string nn::joinSymbol(StringRef label, int32_t number) {
  return number ? (label + "#" + Twine(number)).str() : label.str();
}

std::string nn::formatShape(ArrayRef<Extent> shape) {
  if (shape.empty())
    return "a scalar";
  auto format = [](const Extent &extent) {
    return extent.isStatic() || !extent.isValid()
               ? extent.str()
               : "[" + extent.describe() + "]";
  };
  return llvm::join(llvm::map_range(shape, format), "x");
}
