tenon_add_plain_library(TenonEmit ModelReader.cpp ModelWriter.cpp LINK TenonFiles TenonFormat)
