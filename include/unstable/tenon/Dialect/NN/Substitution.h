// Replaces symbols in extents, types and ops.

#ifndef TENON_DIALECT_NN_SUBSTITUTION_H
#define TENON_DIALECT_NN_SUBSTITUTION_H

#include "mlir/IR/AttrTypeSubElements.h"
#include "tenon/Dialect/NN/Extent.h"
#include "llvm/ADT/StringMap.h"

namespace tenon::nn {

class Substitution {
public:
  /// From now on, `from` becomes `to`, unless it has a replacement already.
  /// `from` is a symbol or a whole formula, and `to` is not searched again.
  void add(const Extent &from, const Extent &to);

  Extent apply(const Extent &extent);
  Type apply(Type type) { return makeReplacer().replace(type); }
  /// Changes the attributes and types in `op` and in its regions.
  void apply(Operation *op);

private:
  Extent apply(const std::shared_ptr<const Extent::Atom> &atom);
  AttrTypeReplacer makeReplacer();

  /// By the text of an extent or an atom.
  llvm::StringMap<Extent> replacements, results;
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_SUBSTITUTION_H
