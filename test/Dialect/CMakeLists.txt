find_package(GTest REQUIRED CONFIG)
tenon_add_tool(tenon-test-builder NN/GraphBuilderTest.cpp LINK TenonNN GTest::gtest_main)
