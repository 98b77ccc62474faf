tenon_add_library(TenonDriver
  CompileCommands.cpp
  Console.cpp
  Driver.cpp
  ReportCommands.cpp
  LINK TenonPipeline TenonCommandLine)
