set(base ${TENON_UNSTABLE_INCLUDE_DIR}/tenon/Dialect/Tenon/TenonBase.td)
set(out include/tenon/Dialect/Tenon)
tenon_tablegen(${base} ${out}/TenonDialect.h.inc -gen-dialect-decls)
tenon_tablegen(${base} ${out}/TenonDialect.cpp.inc -gen-dialect-defs)
tenon_tablegen(${base} docs/reference/tenon.md -gen-dialect-doc)

tenon_add_library(TenonSharedAttributes Tenon.cpp)
