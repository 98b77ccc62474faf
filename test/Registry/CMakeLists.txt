tenon_add_tool(tenon-test-node TestNode.cpp LINK TenonFrontend)
