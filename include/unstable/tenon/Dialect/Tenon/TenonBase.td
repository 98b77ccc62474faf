// The tenon dialect: the facts that passes leave for each other.

#ifndef TENON_TENON_BASE_TD
#define TENON_TENON_BASE_TD

include "mlir/IR/OpBase.td"

def Tenon_Dialect : Dialect {
  let name = "tenon";
  let cppNamespace = "::tenon";
  let summary = "Attributes that passes share";
  let description = [{
    The dialect has no ops. It declares and verifies these discardable attributes.

    | Attribute | On | Meaning |
    |---|---|---|
    | `tenon.fusions` | a module | How often each fusion has fired |
    | `tenon.ops` | a module | The count of each op, from `tenon-count-ops` |
    | `tenon.report_fusions` | a module | Asks for remarks on fusions. It is no pass option, since the pipeline's text goes into the compiled file. |
    | `tenon.kept` | a module | The inputs and the outputs that the next gate expects, as two lists of `[name]` or `[name, type]` |
    | `tenon.tolerance` | a module | The tolerance that the running pass has declared for `--verify` |
    | `tenon.sample` | a module | A constant for each input of a reproducer |
    | `tenon.overridable` | a module | The source's overridable initializers, each with its `name`, `dtype` and `shape`, and if it is an argument of `@main`, its default `value` |
    | `tenon.affine` | an op | Marks a convolution that AffineFusion has made of a matmul |
  }];
  let discardableAttrs = (ins
    "::mlir::DictionaryAttr":$fusions,
    "::mlir::DictionaryAttr":$ops,
    "::mlir::UnitAttr":$report_fusions,
    "::mlir::ArrayAttr":$kept,
    "::mlir::FloatAttr":$tolerance,
    "::mlir::ArrayAttr":$sample,
    "::mlir::ArrayAttr":$overridable,
    "::mlir::UnitAttr":$affine
  );
  let hasOperationAttrVerify = 1;
}

#endif // TENON_TENON_BASE_TD
