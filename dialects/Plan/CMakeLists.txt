set(ops ${PROJECT_SOURCE_DIR}/include/tenon/Dialect/Plan/PlanOps.td)
set(out include/tenon/Dialect/Plan)
tenon_tablegen(${ops} ${out}/PlanDialect.h.inc -gen-dialect-decls -dialect=plan)
tenon_tablegen(${ops} ${out}/PlanDialect.cpp.inc -gen-dialect-defs -dialect=plan)
tenon_tablegen(${ops} ${out}/PlanOps.h.inc -gen-op-decls)
tenon_tablegen(${ops} ${out}/PlanOps.cpp.inc -gen-op-defs)
tenon_tablegen(${ops} docs/reference/plan.md -gen-dialect-doc -dialect=plan)

tenon_add_library(TenonPlan Plan.cpp LINK TenonNN)
