// The tenon dialect, which TenonBase.td describes. The nn dialect loads it.

#ifndef TENON_DIALECT_TENON_TENON_H
#define TENON_DIALECT_TENON_TENON_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/Operation.h"
#include "tenon/Support/LLVM.h"

#include "tenon/Dialect/Tenon/TenonDialect.h.inc"

namespace tenon {

// Typed access, as in `FusionCounts(context).getAttr(module)`.
using FusionCounts = TenonDialect::FusionsAttrHelper;
using OpCounts = TenonDialect::OpsAttrHelper;
using ReportFusionsMark = TenonDialect::ReportFusionsAttrHelper;
using KeptPorts = TenonDialect::KeptAttrHelper;
using DeclaredTolerance = TenonDialect::ToleranceAttrHelper;
using ReproducerSample = TenonDialect::SampleAttrHelper;
using OverridableList = TenonDialect::OverridableAttrHelper;
using AffineMark = TenonDialect::AffineAttrHelper;

/// Removes one of those attributes from `op`. Gives it, or null.
template <typename Helper>
auto takeAttr(Operation *op) {
  Helper helper(op->getContext());
  auto attribute = helper.getAttr(op);
  op->removeDiscardableAttr(helper.getName());
  return attribute;
}

} // namespace tenon

#endif // TENON_DIALECT_TENON_TENON_H
