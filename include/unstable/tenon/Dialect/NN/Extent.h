// Symbolic sizes: the extents of tensors, and the offsets and counts made from
// them.

#ifndef TENON_DIALECT_NN_EXTENT_H
#define TENON_DIALECT_NN_EXTENT_H

#include "tenon/Support/LLVM.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tenon::nn {

/// An integer polynomial over atoms, kept in one canonical form. Two extents
/// that compare equal are equal in every run; two that do not may still be.
///
/// Atoms are shared between extents. One whose formula is long goes by a name,
/// so that no operation on an extent costs more as a model gets deeper.
///
/// Arithmetic that overflows gives an invalid extent, and so does any
/// arithmetic on one, so only a final result needs checking.
class Extent {
public:
  struct Atom;
  enum class AtomKind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast, Sum };
  /// A coefficient times a product of atoms.
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> factors;
  };

  /// No symbol is larger than this.
  static constexpr int64_t symbolLimit = int64_t(1) << 62;

  Extent(int64_t value = 0) : constant(value) {}
  /// A size that is not negative and is fixed for the length of one run.
  static Extent symbol(StringRef name);
  static Extent invalid();

  /// Rounds towards minus infinity. The divisor must be positive.
  static Extent floorDiv(const Extent &lhs, const Extent &rhs);
  static Extent ceilDiv(const Extent &lhs, const Extent &rhs);
  static Extent min(const Extent &lhs, const Extent &rhs);
  static Extent max(const Extent &lhs, const Extent &rhs);
  /// The extent that broadcasting gives: `rhs` if `lhs` is 1, else `lhs`. The
  /// two must be equal unless one is 1.
  static Extent broadcast(const Extent &lhs, const Extent &rhs);
  /// Builds an atom of any kind but Symbol again, and simplifies it.
  static Extent apply(AtomKind kind, ArrayRef<Extent> operands);
  /// The extent that is just `atom`.
  static Extent of(std::shared_ptr<const Atom> atom);

  /// The same value as one atom, if it has many terms. They then cancel against
  /// no others, so this is for sizes that each layer derives from the last's.
  Extent compact() const;

  friend Extent operator+(const Extent &lhs, const Extent &rhs);
  friend Extent operator-(const Extent &lhs, const Extent &rhs);
  friend Extent operator*(const Extent &lhs, const Extent &rhs);
  friend bool operator==(const Extent &lhs, const Extent &rhs);

  bool isValid() const { return valid; }
  bool isStatic() const { return valid && !terms; }
  /// The value, if it is the same in every run.
  std::optional<int64_t> getStatic() const {
    return isStatic() ? std::optional(constant) : std::nullopt;
  }
  /// The name, if this is a lone symbol.
  std::optional<StringRef> getSymbol() const;
  /// Whether `*this <= other` provably holds in every run.
  bool isAtMost(const Extent &other) const;

  /// The extent is its constant term plus the sum of its terms.
  int64_t getConstantTerm() const { return constant; }
  ArrayRef<Term> getTerms() const;
  /// The atom, if this is a lone one.
  const Atom *getAtom() const;
  /// Calls `visit` at least once on each symbol.
  void walkSymbols(function_ref<void(StringRef)> visit) const;

  /// The formula, such as "2*batch + 1". It tells extents apart, but shows only
  /// the name of a long atom.
  std::string str() const;
  /// For messages: the formula if it is short, or else as in "f(height,
  /// width)".
  std::string describe() const;
  using NamePrinter = function_ref<void(const Extent &namedAtom)>;
  /// Prints as `str` does, with `printName` for each named atom.
  void print(llvm::raw_ostream &stream, NamePrinter printName) const;

private:
  static Extent fromTerms(int64_t constant, std::vector<Term> terms);
  static Extent fromAtom(Atom atom);
  static Extent extreme(bool isMin, const Extent &lhs, const Extent &rhs);
  Extent enclose() const;
  bool isAtMost(const Extent &other, int unfoldings) const;
  std::pair<double, double> getBounds() const;

  int64_t constant;
  bool valid = true;
  /// Null if there are none.
  std::shared_ptr<const std::vector<Term>> terms;
};

Extent operator+(const Extent &lhs, const Extent &rhs);
Extent operator-(const Extent &lhs, const Extent &rhs);
Extent operator*(const Extent &lhs, const Extent &rhs);
bool operator==(const Extent &lhs, const Extent &rhs);

/// What a polynomial cannot express.
struct Extent::Atom {
  using Kind = AtomKind;

  bool isNamed() const { return text.starts_with('$'); }
  /// Prints the formula, even if the atom is named.
  void print(llvm::raw_ostream &stream, NamePrinter printName) const;

  Kind kind;
  /// A symbol's name.
  std::string name;
  /// One for a sum, two for a division, and two or more for the rest.
  std::vector<Extent> operands;
  /// The formula, or "$" and its digest. It orders and identifies atoms.
  std::string text;
  /// Bounds on the value.
  double lower = 0, upper = 0;
  /// How deeply atoms nest in this one.
  int depth = 0;
  /// For a named atom, the symbols that it depends on.
  std::vector<std::string> symbols;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks this name up.
llvm::hash_code hash_value(const Extent &extent);

/// Input dimensions that a model names alike, but that may differ in a run, are
/// the symbols "batch", "batch#2" and so on. This gives "batch" and 2, or 0 if
/// there is no number.
std::pair<StringRef, int32_t> splitSymbol(StringRef symbol);
std::string joinSymbol(StringRef label, int32_t number);

using Shape = SmallVector<Extent, 4>;

Extent product(ArrayRef<Extent> extents);
/// The distance, in elements, between neighbours on each axis of a dense
/// row-major tensor.
Shape getStrides(ArrayRef<Extent> shape);
/// The values, if all are static.
std::optional<SmallVector<int64_t>> getStatic(ArrayRef<Extent> extents);
/// "1x3x224x224" or "[batch]x384", and "a scalar" for rank 0.
std::string formatShape(ArrayRef<Extent> shape);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_EXTENT_H
