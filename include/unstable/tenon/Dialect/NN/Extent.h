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
/// Arithmetic that overflows gives an invalid extent, and so does any
/// arithmetic on one, so only a final result needs checking.
class Extent {
public:
  struct Atom;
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
  /// Calls `visit` on every mention of a symbol.
  void walkSymbols(function_ref<void(StringRef)> visit) const;

  /// The text of the `nn.extents` attribute, such as "2*batch + 1".
  std::string str() const;

private:
  static Extent fromTerms(int64_t constant, std::vector<Term> terms);
  static Extent fromAtom(Atom atom);
  static Extent extreme(bool isMin, const Extent &lhs, const Extent &rhs);
  /// The atom, if this is a lone one.
  const Atom *getAtom() const;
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
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };
  Kind kind;
  /// A symbol's name.
  std::string name;
  /// Two for a division, and two or more for the rest.
  std::vector<Extent> operands;
  /// The printed form, which also orders and identifies atoms.
  std::string text;
  /// Bounds on the value.
  double lower = 0, upper = 0;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM looks this name up.
llvm::hash_code hash_value(const Extent &extent);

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
