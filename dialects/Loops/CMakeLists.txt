set(ops ${PROJECT_SOURCE_DIR}/include/tenon/Dialect/Loops/LoopsOps.td)
set(out include/tenon/Dialect/Loops)
tenon_tablegen(${ops} ${out}/LoopsDialect.h.inc -gen-dialect-decls -dialect=loops)
tenon_tablegen(${ops} ${out}/LoopsDialect.cpp.inc -gen-dialect-defs -dialect=loops)
tenon_tablegen(${ops} ${out}/LoopsOps.h.inc -gen-op-decls)
tenon_tablegen(${ops} ${out}/LoopsOps.cpp.inc -gen-op-defs)
tenon_tablegen(${ops} docs/reference/loops.md -gen-dialect-doc -dialect=loops)

tenon_add_library(TenonLoops Loops.cpp LINK TenonNN)
