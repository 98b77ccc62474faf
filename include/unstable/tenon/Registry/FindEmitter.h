// Chooses among the registry's emitters, for selection and for the planner.

#ifndef TENON_REGISTRY_FINDEMITTER_H
#define TENON_REGISTRY_FINDEMITTER_H

#include "tenon/Dialect/Plan/KernelOps.h"
#include "tenon/Registry/Emitter.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Result.h"

namespace tenon {

/// What an emitter must be able to do for `kernel`, or nothing if none is
/// offered it.
std::optional<EmitterAbilities> findNeeds(const plan::KernelOps &kernel);

inline bool covers(EmitterAbilities takes, EmitterAbilities needs) {
  return takes.epilogue >= needs.epilogue && takes.views >= needs.views &&
         takes.chains >= needs.chains;
}

/// Whether the anchor's plain lowering can compute all of `kernel`.
bool hasPlainForm(const plan::KernelOps &kernel);

/// The best of the emitters that match `kernel` and, unless `machine` is null,
/// suit it there. Null if there is none.
template <typename Emitter>
const Emitter *findEmitter(const RegistryTable<Emitter> &table,
                           const plan::KernelOps &kernel,
                           const typename Emitter::Machine *machine = nullptr) {
  std::optional<EmitterAbilities> needs = findNeeds(kernel);
  if (!needs)
    return nullptr;
  const Emitter *best = nullptr;
  std::pair<bool, int> bestRank;
  for (const auto &row : table.getRows()) {
    const auto &emitter = row.entry;
    std::pair rank{row.owner != builtinOwner, emitter.benefit};
    if ((!best || rank >= bestRank) && covers(emitter.takes, *needs) &&
        emitter.match(kernel) && table.find(row.key) == &row &&
        (!machine || !emitter.suits || emitter.suits(kernel, *machine)))
      std::tie(best, bestRank) = std::pair(&emitter, rank);
  }
  return best;
}

/// The emitter called `name`, if it takes `kernel`. Null stands for the plain
/// lowering.
template <typename Emitter>
Result<const Emitter *> findSelected(const RegistryTable<Emitter> &table,
                                     StringRef name,
                                     const plan::KernelOps &kernel) {
  const auto *row = name == plainEmitter ? nullptr : table.find(name);
  if (!row && name != plainEmitter)
    return Failure("there is no emitter called '", name, "'");
  std::optional<EmitterAbilities> needs = findNeeds(kernel);
  if (row ? !needs || !covers(row->entry.takes, *needs) ||
                !row->entry.match(kernel)
          : !hasPlainForm(kernel))
    return Failure("the emitter '", name, "' does not take it");
  return row ? &row->entry : nullptr;
}

} // namespace tenon

#endif // TENON_REGISTRY_FINDEMITTER_H
