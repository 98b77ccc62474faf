tenon_add_tool(tenon-translate tenon-translate.cpp LINK TenonCommands TenonFrontend)
