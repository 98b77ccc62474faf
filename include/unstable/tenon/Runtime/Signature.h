// Turns a stored signature into what the runtime's core reads, for a loaded
// model and for a standalone library.

#ifndef TENON_RUNTIME_SIGNATURE_H
#define TENON_RUNTIME_SIGNATURE_H

#include "tenon/Format/ModelSignature.h"
#include "tenon/Runtime/Core/States.h"

#include <algorithm>

namespace tenon::runtime {

/// The inputs, the outputs and the overridable initializers of a loaded model.
/// Library TenonRuntime.
const CompiledModel &getSignature(const TenonModel &model);

/// The TenonPart of that name, or nothing if it is unknown.
inline std::optional<int32_t> findPart(std::string_view name) {
  static constexpr std::string_view parts[] = {"",         "presence", "shapes",
                                               "elements", "strings",  "keys",
                                               "values",   "rank"};
  const auto *found = std::ranges::find(parts, name);
  if (found == std::end(parts))
    return std::nullopt;
  return found - parts;
}

/// Pairs each dynamic extent with the first that has its name and group.
inline std::vector<core::Equality>
findEqualities(const std::vector<TensorSignature> &inputs) {
  std::vector<core::Equality> equalities;
  std::map<std::pair<std::string_view, int32_t>, std::pair<size_t, size_t>>
      firstUses;
  for (size_t input = 0; input < inputs.size(); ++input)
    for (size_t axis = 0; axis < inputs[input].shape.size(); ++axis) {
      const SignatureDimension &extent = inputs[input].shape[axis];
      if (extent.size >= 0 || extent.name.empty())
        continue;
      auto [use, isFirst] =
          firstUses.try_emplace({extent.name, extent.group}, input, axis);
      if (!isFirst)
        equalities.push_back(
            {input, axis, use->second.first, use->second.second});
    }
  return equalities;
}

/// Those of `core::StateSignature`.
inline std::vector<core::Equality>
findStateEqualities(const CompiledModel &model) {
  std::vector<TensorSignature> all = model.inputs;
  for (const TensorSignature &state : model.states)
    all.push_back(state);
  std::vector<core::Equality> equalities = findEqualities(all);
  std::erase_if(equalities, [&](const core::Equality &equality) {
    return equality.input < model.inputs.size();
  });
  return equalities;
}

} // namespace tenon::runtime

#endif // TENON_RUNTIME_SIGNATURE_H
