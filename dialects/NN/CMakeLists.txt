set(ops ${PROJECT_SOURCE_DIR}/include/tenon/Dialect/NN/NNOps.td)
set(base ${PROJECT_SOURCE_DIR}/include/tenon/Dialect/NN/NNBase.td)
set(out include/tenon/Dialect/NN)
tenon_tablegen(${base} ${out}/NNDialect.h.inc -gen-dialect-decls)
tenon_tablegen(${base} ${out}/NNDialect.cpp.inc -gen-dialect-defs)
tenon_tablegen(${base} ${out}/NNAttributes.h.inc -gen-attrdef-decls)
tenon_tablegen(${base} ${out}/NNAttributes.cpp.inc -gen-attrdef-defs)
tenon_tablegen(${base} ${out}/NNInterfaces.h.inc -gen-op-interface-decls)
tenon_tablegen(${base} ${out}/NNInterfaces.cpp.inc -gen-op-interface-defs)
tenon_tablegen(${ops} ${out}/NNOps.h.inc -gen-op-decls)
tenon_tablegen(${ops} ${out}/NNOps.cpp.inc -gen-op-defs)
tenon_tablegen(${ops} docs/reference/nn.md -gen-dialect-doc -dialect=nn)

tenon_add_library(TenonNN
  Casts.cpp
  Algorithms.cpp
  Comparison.cpp
  Constants.cpp
  ControlFlow.cpp
  ControlFlowOps.cpp
  ElementwiseOps.cpp
  Extent.cpp
  ExtentsAttr.cpp
  GraphBuilder.cpp
  LoopBuilder.cpp
  MovementOps.cpp
  NNDialect.cpp
  NNOps.cpp
  ReductionOps.cpp
  SequentialOps.cpp
  ShapeInference.cpp
  SourceOps.cpp
  TensorExpr.cpp
  Types.cpp
  WindowOps.cpp
  LINK TenonSupport)
