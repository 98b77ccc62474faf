// Lists the ways into a TFLite model.

#include "File.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

Result<std::vector<EntryPoint>>
tflite_frontend::findEntryPoints(const schema::Model &model,
                                 StringRef signature) {
  std::vector<EntryPoint> byTensors, bySignatures;
  SmallVector<StringRef> keys;
  for (const schema::Signature *entry : toList(model.signatures())) {
    keys.push_back(toText(entry->key()));
    if (!signature.empty() && keys.back() != signature)
      continue;
    EntryPoint named = byTensors.emplace_back(entry->subgraph());
    for (const auto *ports : {entry->inputs(), entry->outputs()})
      for (const schema::Port *port : toList(ports))
        named.names.emplace_back(port->tensor(), toText(port->name()));
    bySignatures.push_back(std::move(named));
  }
  if (signature.empty()) {
    byTensors.insert(byTensors.begin(), EntryPoint());
    llvm::append_range(byTensors, bySignatures);
    return byTensors;
  }
  if (bySignatures.empty())
    return Failure(
        "the model has no signature '", signature.str(), "'; it has ",
        keys.empty() ? "none" : "'" + llvm::join(keys, "', '") + "'");
  llvm::append_range(bySignatures, byTensors);
  return bySignatures;
}
