tenon_add_tool(tenon-opt tenon-opt.cpp LINK TenonDriver TenonTestPasses)
