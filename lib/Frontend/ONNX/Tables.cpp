// Joins the tables of ops, and registers their parsers.

#include "Casts.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace tenon::onnx_frontend {
#define TABLE(getOps) std::vector<OpEntry> getOps();
#include "Tables.inc"
#undef TABLE
} // namespace tenon::onnx_frontend

std::vector<OpEntry> onnx_frontend::inDomain(StringRef domain,
                                             std::vector<OpEntry> ops) {
  for (OpEntry &op : ops)
    op.domain = domain;
  return ops;
}

std::vector<OpEntry> onnx_frontend::getAllOps() {
  std::vector<OpEntry> ops;
#define TABLE(getOps) llvm::append_range(ops, getOps());
#include "Tables.inc"
#undef TABLE
  return ops;
}

void onnx_frontend::registerOps(Registry &registry) {
  for (const OpEntry &op : getAllOps())
    registry.nodeParsers.add({formatName.str(), op.domain.str(),
                              op.opType.str(), op.sinceOpset,
                              withHalvesInFloat32(op)});
}
