// Builds each atom again from its new operands, once however often it occurs.

#include "tenon/Dialect/NN/Substitution.h"

#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

void Substitution::add(const Extent &from, const Extent &to) {
  if (replacements.try_emplace(from.str(), to).second)
    results.clear();
}

Extent Substitution::apply(const std::shared_ptr<const Extent::Atom> &atom) {
  for (const llvm::StringMap<Extent> *known : {&replacements, &results})
    if (auto found = known->find(atom->text); found != known->end())
      return found->second;
  if (atom->kind == Extent::Atom::Kind::Symbol)
    return Extent::of(atom);
  Extent result = Extent::apply(
      atom->kind, llvm::map_to_vector(atom->operands, [&](const Extent &each) {
        return apply(each);
      }));
  return results[atom->text] = result;
}

Extent Substitution::apply(const Extent &extent) {
  if (extent.getTerms().empty())
    return extent;
  if (auto found = replacements.find(extent.str()); found != replacements.end())
    return found->second;
  Extent sum = extent.getConstantTerm();
  for (const Extent::Term &term : extent.getTerms()) {
    Extent product = term.coefficient;
    for (const auto &atom : term.factors)
      product = product * apply(atom);
    sum = sum + product;
  }
  return sum;
}

AttrTypeReplacer Substitution::makeReplacer() {
  auto applyToAll = [this](ArrayRef<Extent> list) {
    return llvm::map_to_vector<4>(
        list, [&](const Extent &extent) { return apply(extent); });
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement([=](ExtentsAttr list) {
    return std::pair<Attribute, WalkResult>(
        ExtentsAttr::get(list.getContext(), applyToAll(list.getValues())),
        WalkResult::skip());
  });
  replacer.addReplacement([=](RankedTensorType type) {
    return std::pair<Type, WalkResult>(
        getTensorType(applyToAll(getShape(type)), type.getElementType()),
        WalkResult::skip());
  });
  return replacer;
}

void Substitution::apply(Operation *op) {
  makeReplacer().recursivelyReplaceElementsIn(op, /*replaceAttrs=*/true,
                                              /*replaceLocs=*/false,
                                              /*replaceTypes=*/true);
}
