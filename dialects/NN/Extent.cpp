// The canonical form of extents, and the simplifications that keep it small.

#include "tenon/Dialect/NN/Extent.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/raw_ostream.h"

#include <cmath>
#include <numeric>
#include <set>

using namespace tenon;
using namespace tenon::nn;
using Kind = Extent::Atom::Kind;
using Term = Extent::Term;

// A product that would pass these sizes is not multiplied out.
constexpr size_t maxTerms = 4096, maxDegree = 64;
// An atom is named if its formula has more characters.
constexpr size_t maxFormula = 160;
// The name is a cryptographic digest, since a collision would be a wrong size.
constexpr size_t digestBytes = 16;
// What walks an extent recurses once for each level.
constexpr int maxDepth = 8192;
// The terms that `compact` leaves as they are. The volume of three such extents
// has at most 125.
constexpr size_t fewTerms = 4;
// A minimum or a maximum of this many operands is not merged into the next one,
// which would compare each with all the others.
constexpr size_t manyOperands = 8;

static int compareFactors(const Term &lhs, const Term &rhs) {
  for (auto [a, b] : llvm::zip(lhs.factors, rhs.factors))
    if (int order = a == b ? 0 : a->text.compare(b->text))
      return order;
  return static_cast<int>(lhs.factors.size()) -
         static_cast<int>(rhs.factors.size());
}

ArrayRef<Term> Extent::getTerms() const {
  return terms ? ArrayRef(*terms) : ArrayRef<Term>();
}

Extent Extent::invalid() {
  Extent result;
  result.valid = false;
  return result;
}

Extent Extent::fromTerms(int64_t constant, std::vector<Term> terms) {
  llvm::stable_sort(terms, [](const Term &lhs, const Term &rhs) {
    return compareFactors(lhs, rhs) < 0;
  });
  std::vector<Term> merged;
  for (Term &term : terms) {
    int64_t *sum = nullptr;
    if (term.factors.empty())
      sum = &constant;
    else if (!merged.empty() && compareFactors(merged.back(), term) == 0)
      sum = &merged.back().coefficient;
    if (!sum)
      merged.push_back(std::move(term));
    else if (llvm::AddOverflow(*sum, term.coefficient, *sum))
      return invalid();
  }
  llvm::erase_if(merged, [](const Term &term) { return !term.coefficient; });
  Extent result(constant);
  if (!merged.empty())
    result.terms = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

Extent Extent::of(std::shared_ptr<const Atom> atom) {
  return fromTerms(0, {{1, {std::move(atom)}}});
}

static void giveName(Extent::Atom &atom) {
  atom.text = "$" + llvm::toHex(llvm::BLAKE3::hash<digestBytes>(
                                    llvm::arrayRefFromStringRef(atom.text)),
                                /*LowerCase=*/true);
  std::set<StringRef> symbols;
  for (const Extent &operand : atom.operands)
    operand.walkSymbols([&](StringRef symbol) { symbols.insert(symbol); });
  atom.symbols = {symbols.begin(), symbols.end()};
}

Extent Extent::fromAtom(Atom atom) {
  if (atom.kind != Kind::FloorDiv)
    llvm::sort(atom.operands, [](const Extent &lhs, const Extent &rhs) {
      return std::pair(lhs.isStatic(), lhs.str()) <
             std::pair(rhs.isStatic(), rhs.str());
    });
  llvm::raw_string_ostream stream(atom.text);
  atom.print(stream,
             [&](const Extent &named) { stream << named.getAtom()->text; });
  if (atom.kind == Kind::Symbol) {
    atom.upper = static_cast<double>(symbolLimit);
    return of(std::make_shared<Atom>(std::move(atom)));
  }

  if (atom.text.size() > maxFormula)
    giveName(atom);
  for (const Extent &operand : atom.operands)
    for (const Term &term : operand.getTerms())
      for (const auto &factor : term.factors)
        atom.depth = std::max(atom.depth, factor->depth + 1);
  if (atom.depth > maxDepth)
    return invalid();

  std::tie(atom.lower, atom.upper) = atom.operands[0].getBounds();
  for (const Extent &operand : llvm::drop_begin(atom.operands)) {
    auto [lower, upper] = operand.getBounds();
    if (atom.kind == Kind::FloorDiv) {
      lower = std::max(lower, 1.0);
      upper = std::max(upper, 1.0);
      atom.lower = std::floor(atom.lower / (atom.lower < 0 ? lower : upper));
      atom.upper = std::floor(atom.upper / (atom.upper < 0 ? upper : lower));
      continue;
    }
    atom.lower = atom.kind == Kind::Max ? std::max(atom.lower, lower)
                                        : std::min(atom.lower, lower);
    atom.upper = atom.kind == Kind::Min ? std::min(atom.upper, upper)
                                        : std::max(atom.upper, upper);
  }
  return of(std::make_shared<Atom>(std::move(atom)));
}

Extent Extent::enclose() const {
  return !terms || getAtom() ? *this : fromAtom({Kind::Sum, "", {*this}});
}

Extent Extent::compact() const {
  return getTerms().size() > fewTerms ? enclose() : *this;
}

Extent Extent::apply(Kind kind, ArrayRef<Extent> operands) {
  if (kind == Kind::Sum)
    return operands.front().enclose();
  auto *combine = kind == Kind::FloorDiv ? floorDiv
                  : kind == Kind::Min    ? min
                  : kind == Kind::Max    ? max
                                         : broadcast;
  return std::accumulate(operands.begin() + 1, operands.end(), operands.front(),
                         combine);
}

Extent Extent::symbol(StringRef name) {
  return fromAtom({Kind::Symbol, name.str()});
}

const Extent::Atom *Extent::getAtom() const {
  ArrayRef<Term> all = getTerms();
  if (constant || all.size() != 1 || all[0].coefficient != 1 ||
      all[0].factors.size() != 1)
    return nullptr;
  return all[0].factors[0].get();
}

std::optional<StringRef> Extent::getSymbol() const {
  const Atom *atom = getAtom();
  if (!atom || atom->kind != Kind::Symbol)
    return std::nullopt;
  return atom->name;
}

void Extent::walkSymbols(function_ref<void(StringRef)> visit) const {
  for (const Term &term : getTerms())
    for (const auto &atom : term.factors) {
      if (atom->kind == Kind::Symbol)
        visit(atom->name);
      else if (atom->isNamed())
        llvm::for_each(atom->symbols, visit);
      else
        for (const Extent &operand : atom->operands)
          operand.walkSymbols(visit);
    }
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Extent nn::operator+(const Extent &lhs, const Extent &rhs) {
  int64_t constant = 0;
  if (!lhs.valid || !rhs.valid ||
      llvm::AddOverflow(lhs.constant, rhs.constant, constant))
    return Extent::invalid();
  if (!lhs.terms || !rhs.terms) {
    Extent sum = lhs.terms ? lhs : rhs;
    sum.constant = constant;
    return sum;
  }
  std::vector<Term> terms = lhs.getTerms();
  llvm::append_range(terms, rhs.getTerms());
  return Extent::fromTerms(constant, std::move(terms));
}

Extent nn::operator-(const Extent &lhs, const Extent &rhs) {
  return lhs + rhs * -1;
}

static size_t getDegree(const Extent &extent) {
  size_t degree = 0;
  for (const Term &term : extent.getTerms())
    degree = std::max(degree, term.factors.size());
  return degree;
}

Extent nn::operator*(const Extent &lhs, const Extent &rhs) {
  int64_t constant = 0;
  if (lhs.isStatic() && rhs.isStatic())
    return llvm::MulOverflow(lhs.constant, rhs.constant, constant)
               ? Extent::invalid()
               : constant;
  if (!lhs.valid || !rhs.valid)
    return Extent::invalid();
  if (lhs == 1 || rhs == 1)
    return lhs == 1 ? rhs : lhs;
  if (lhs.getTerms().size() * rhs.getTerms().size() > maxTerms ||
      getDegree(lhs) + getDegree(rhs) > maxDegree)
    return lhs.enclose() * rhs.enclose();

  std::vector<Term> left = lhs.getTerms(), right = rhs.getTerms(), terms;
  left.push_back({lhs.constant, {}});
  right.push_back({rhs.constant, {}});
  for (const Term &a : left)
    for (const Term &b : right) {
      Term &term = terms.emplace_back();
      if (llvm::MulOverflow(a.coefficient, b.coefficient, term.coefficient))
        return Extent::invalid();
      std::ranges::merge(
          a.factors, b.factors, std::back_inserter(term.factors),
          [](const auto &x, const auto &y) { return x->text < y->text; });
    }
  return Extent::fromTerms(0, std::move(terms));
}

bool nn::operator==(const Extent &lhs, const Extent &rhs) {
  return lhs.valid == rhs.valid && lhs.constant == rhs.constant &&
         std::ranges::equal(
             lhs.getTerms(), rhs.getTerms(), [](const Term &a, const Term &b) {
               return a.coefficient == b.coefficient && !compareFactors(a, b);
             });
}

llvm::hash_code nn::hash_value(const Extent &extent) {
  llvm::hash_code hash = llvm::hash_value(extent.getConstantTerm());
  for (const Term &term : extent.getTerms())
    for (const auto &atom : term.factors)
      hash = llvm::hash_combine(hash, term.coefficient, atom->text);
  return hash;
}

/// Takes `divisor`'s factors out of `term`, if it has them all.
static bool cancelFactors(Term &term, const Term &divisor) {
  return llvm::all_of(divisor.factors, [&](const auto &factor) {
    auto found = llvm::find_if(term.factors, [&](const auto &atom) {
      return atom->text == factor->text;
    });
    if (found == term.factors.end())
      return false;
    term.factors.erase(found);
    return true;
  });
}

Extent Extent::floorDiv(const Extent &lhs, const Extent &rhs) {
  if (!lhs.valid || !rhs.valid || (rhs.isStatic() && rhs.constant <= 0))
    return invalid();
  std::vector<Term> terms = lhs.getTerms();

  if (!rhs.isStatic()) {
    if (lhs == 0 || lhs == rhs)
      return lhs == rhs ? 1 : 0;
    const Term &divisor = rhs.getTerms().front();
    if (rhs.getTerms().size() == 1 && !rhs.constant && !lhs.constant &&
        divisor.coefficient > 0 && llvm::all_of(terms, [&](Term &term) {
          return cancelFactors(term, divisor);
        }))
      return floorDiv(fromTerms(0, std::move(terms)), divisor.coefficient);
    return fromAtom({Kind::FloorDiv, "", {lhs, rhs}});
  }

  // Multiples of the divisor leave the division.
  int64_t divisor = rhs.constant, common = divisor;
  std::vector<Term> whole, rest;
  for (Term &term : terms) {
    int64_t remainder = term.coefficient % divisor;
    if (remainder)
      common = std::gcd(common, remainder);
    else
      term.coefficient /= divisor;
    (remainder ? rest : whole).push_back(std::move(term));
  }
  Extent quotient = fromTerms(llvm::divideFloorSigned(lhs.constant, divisor),
                              std::move(whole));
  if (rest.empty())
    return quotient;
  for (Term &term : rest)
    term.coefficient /= common;
  Extent variable = fromTerms(0, std::move(rest));
  int64_t offset = llvm::mod(lhs.constant, divisor) / common;
  divisor /= common;

  // A chain of strided windows stays one division.
  const Atom *inner = variable.getAtom();
  if (inner && inner->kind == Kind::FloorDiv && inner->operands[1].isStatic())
    return quotient + floorDiv(inner->operands[0] + inner->operands[1] * offset,
                               inner->operands[1] * divisor);
  return quotient +
         fromAtom({Kind::FloorDiv, "", {variable + offset, divisor}});
}

Extent Extent::ceilDiv(const Extent &lhs, const Extent &rhs) {
  if (lhs.isStatic() && rhs.isStatic() && rhs.constant > 0)
    return llvm::divideCeilSigned(lhs.constant, rhs.constant);
  return floorDiv(lhs + rhs - 1, rhs);
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

std::pair<double, double> Extent::getBounds() const {
  auto lower = static_cast<double>(constant), upper = lower;
  for (const Term &term : getTerms()) {
    auto low = static_cast<double>(term.coefficient), high = low;
    for (const auto &atom : term.factors) {
      // Staying finite keeps 0 times infinity out.
      auto times = [](double a, double b) {
        return std::clamp(a * b, -1e150, 1e150);
      };
      std::tie(low, high) =
          std::minmax({times(low, atom->lower), times(low, atom->upper),
                       times(high, atom->lower), times(high, atom->upper)});
    }
    lower += low;
    upper += high;
  }
  return {lower, upper};
}

bool Extent::isAtMost(const Extent &other) const {
  // Each named atom that is looked into may double the search.
  constexpr int unfoldings = 4;
  return isAtMost(other, unfoldings);
}

bool Extent::isAtMost(const Extent &other, int unfoldings) const {
  if (!valid || !other.valid)
    return false;
  if (isStatic() && other.isStatic())
    return constant <= other.constant;
  if (getBounds().second < other.getBounds().first)
    return true;
  Extent gap = other - *this;
  if (!gap.valid)
    return false;
  if (gap.getBounds().first >= 0)
    return true;

  // A sum, a maximum that adds to the gap, or a minimum that takes from it, may
  // be replaced by any one of its operands. Trying only the first such term
  // keeps the search small.
  for (const Term &term : gap.getTerms()) {
    const Atom &atom = *term.factors.front();
    int left = unfoldings - atom.isNamed();
    if (term.factors.size() != 1 || gap.getTerms().size() > 4 || left < 0 ||
        !llvm::is_contained(
            {Kind::Sum, term.coefficient > 0 ? Kind::Max : Kind::Min},
            atom.kind))
      continue;
    Extent rest = fromTerms(0, {term}) - gap;
    return llvm::any_of(atom.operands, [&](const Extent &operand) {
      return rest.isAtMost(operand * term.coefficient, left);
    });
  }
  return false;
}

Extent Extent::extreme(bool isMin, const Extent &lhs, const Extent &rhs) {
  if (!lhs.valid || !rhs.valid)
    return invalid();
  auto beats = [&](const Extent &a, const Extent &b) {
    return isMin ? a.isAtMost(b) : b.isAtMost(a);
  };
  Kind kind = isMin ? Kind::Min : Kind::Max;
  auto split = [&](const Extent &side) {
    const Atom *atom = side.getAtom();
    return atom && atom->kind == kind && atom->operands.size() < manyOperands
               ? ArrayRef(atom->operands)
               : ArrayRef(side);
  };
  // No operand beats another of its own side.
  std::vector<Extent> kept = split(lhs), added;
  for (const Extent &operand : split(rhs)) {
    if (llvm::any_of(kept, [&](Extent &e) { return beats(e, operand); }))
      continue;
    llvm::erase_if(kept, [&](Extent &e) { return beats(operand, e); });
    added.push_back(operand);
  }
  llvm::append_range(kept, added);
  return kept.size() == 1 ? kept[0] : fromAtom({kind, "", std::move(kept)});
}

Extent Extent::min(const Extent &lhs, const Extent &rhs) {
  return extreme(/*isMin=*/true, lhs, rhs);
}

Extent Extent::max(const Extent &lhs, const Extent &rhs) {
  return extreme(/*isMin=*/false, lhs, rhs);
}

Extent Extent::broadcast(const Extent &lhs, const Extent &rhs) {
  if (!lhs.valid || !rhs.valid)
    return invalid();
  // min(n, c) with c > 1 is 1 only when n is, so it adds nothing to n. This is
  // the shape of a table of positions cut to a sequence's length.
  auto isCapped = [](const Extent &capped, const Extent &whole) {
    const Atom *atom = capped.getAtom();
    return atom && atom->kind == Kind::Min && atom->operands.size() == 2 &&
           Extent(2).isAtMost(atom->operands[1]) &&
           broadcast(whole, atom->operands[0]) == whole;
  };
  if (rhs == 1 || lhs == rhs || isCapped(rhs, lhs))
    return lhs;
  if (lhs == 1 || rhs.isStatic() || isCapped(lhs, rhs))
    return rhs;
  if (lhs.isStatic())
    return lhs;

  std::vector<Extent> operands;
  for (const Extent *side : {&lhs, &rhs}) {
    const Atom *atom = side->getAtom();
    for (const Extent &operand : atom && atom->kind == Kind::Broadcast
                                     ? ArrayRef(atom->operands)
                                     : *side)
      if (!llvm::is_contained(operands, operand))
        operands.push_back(operand);
  }
  return fromAtom({Kind::Broadcast, "", std::move(operands)});
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Extent nn::product(ArrayRef<Extent> extents) {
  return std::accumulate(extents.begin(), extents.end(), Extent(1),
                         std::multiplies<>());
}

Shape nn::getStrides(ArrayRef<Extent> shape) {
  Shape strides(shape.size(), Extent(1));
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::optional<SmallVector<int64_t>> nn::getStatic(ArrayRef<Extent> extents) {
  if (!llvm::all_of(extents, std::mem_fn(&Extent::isStatic)))
    return std::nullopt;
  return llvm::to_vector(
      llvm::map_range(extents, std::mem_fn(&Extent::getConstantTerm)));
}
