tenon_add_tool(tenon tenon.cpp LINK TenonCommands)
