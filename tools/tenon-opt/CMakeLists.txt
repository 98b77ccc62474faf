tenon_add_tool(tenon-opt tenon-opt.cpp LINK TenonCommands TenonTestPasses)
