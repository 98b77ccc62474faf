// A node is the location fused<["Type", "output"...]>["name"], and a tensor
// that no node writes is the plain name location "name". Both survive printing
// and parsing.

#include "tenon/Support/Origin.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Operation.h"

using namespace tenon;

Location tenon::getNodeLoc(MLIRContext *context, const Origin &origin) {
  SmallVector<StringRef> fields{origin.type};
  llvm::append_range(fields, origin.outputs);
  return FusedLoc::get(context, {getTensorLoc(context, origin.name)},
                       Builder(context).getStrArrayAttr(fields));
}

Location tenon::getTensorLoc(MLIRContext *context, StringRef name) {
  return NameLoc::get(StringAttr::get(context, name));
}

static std::optional<Origin> readOrigin(Location loc) {
  auto fused = dyn_cast<FusedLoc>(loc);
  if (!fused || fused.getLocations().size() != 1)
    return std::nullopt;
  auto name = dyn_cast<NameLoc>(fused.getLocations().front());
  auto fields = dyn_cast_or_null<ArrayAttr>(fused.getMetadata());
  if (!name || !fields || fields.empty() ||
      !llvm::all_of(fields, llvm::IsaPred<StringAttr>))
    return std::nullopt;
  auto strings = llvm::to_vector(fields.getAsValueRange<StringAttr>());
  return Origin{name.getName(), strings.front(),
                SmallVector<StringRef, 1>(llvm::drop_begin(strings))};
}

SmallVector<Origin> tenon::getOrigins(Location loc) {
  SmallVector<Origin> origins;
  DenseSet<Location> seen;
  loc->walk([&](Location part) {
    if (std::optional<Origin> origin = readOrigin(part))
      if (seen.insert(part).second)
        origins.push_back(*origin);
    return WalkResult::advance();
  });
  return origins;
}

std::string tenon::describeNode(Location loc) {
  SmallVector<Origin> origins = getOrigins(loc);
  if (origins.empty())
    return "";
  return ("node '" + origins[0].name + "' (" + origins[0].type + ")").str();
}

std::string tenon::describeNode(Operation *op) {
  std::string node = describeNode(op->getLoc());
  return node.empty() ? ("op '" + op->getName().getStringRef() + "'").str()
                      : node;
}

StringRef tenon::getTensorName(Value value) {
  if (auto name = dyn_cast<NameLoc>(value.getLoc()))
    return name.getName();
  SmallVector<Origin> origins = getOrigins(value.getLoc());
  // Which of several outputs a decomposed node's op computes is not recorded.
  if (origins.empty() || origins.back().outputs.size() != 1)
    return "";
  return origins.back().outputs.front();
}

InFlightDiagnostic tenon::emitNodeError(Location loc) {
  std::string node = describeNode(loc);
  return emitError(loc) << (node.empty() ? node : node + ": ");
}

InFlightDiagnostic tenon::emitNodeError(Operation *op) {
  return emitError(op->getLoc()) << describeNode(op) << ": ";
}
