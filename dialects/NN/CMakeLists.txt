set(base ${PROJECT_SOURCE_DIR}/include/unstable/tenon/Dialect/NN/NNBase.td)
set(out include/tenon/Dialect/NN)
tenon_add_dialect(NN ${base})
tenon_tablegen(${base} ${out}/NNAttributes.h.inc -gen-attrdef-decls)
tenon_tablegen(${base} ${out}/NNAttributes.cpp.inc -gen-attrdef-defs)
tenon_tablegen(${base} ${out}/NNEnums.h.inc -gen-enum-decls)
tenon_tablegen(${base} ${out}/NNEnums.cpp.inc -gen-enum-defs)
tenon_tablegen(${base} ${out}/NNInterfaces.h.inc -gen-op-interface-decls)
tenon_tablegen(${base} ${out}/NNInterfaces.cpp.inc -gen-op-interface-defs)

tenon_add_library(TenonNN
  Casts.cpp
  Algorithms.cpp
  AttentionOp.cpp
  Comparison.cpp
  Constants.cpp
  ControlFlow.cpp
  ControlFlowOps.cpp
  ElementwiseOps.cpp
  Extent.cpp
  ExtentsAttr.cpp
  ExtentText.cpp
  GraphBuilder.cpp
  KernelTraits.cpp
  Learned.cpp
  LongSum.cpp
  LoopBuilder.cpp
  MovementOps.cpp
  NNDialect.cpp
  NNOps.cpp
  Precision.cpp
  ReductionOps.cpp
  SequentialOps.cpp
  ShapeInference.cpp
  SignalOps.cpp
  SourceOps.cpp
  State.cpp
  Substitution.cpp
  TensorExpr.cpp
  Types.cpp
  Weights.cpp
  WindowOps.cpp
  LINK TenonFiles TenonSharedAttributes TenonSupport)
