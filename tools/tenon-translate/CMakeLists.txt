tenon_add_tool(tenon-translate tenon-translate.cpp LINK TenonDriver TenonFrontend)
target_include_directories(tenon-translate PRIVATE ${PROJECT_SOURCE_DIR}/lib)
