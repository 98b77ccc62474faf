tenon_add_tool(tenon-lsp-server tenon-lsp-server.cpp LINK TenonPipeline)
