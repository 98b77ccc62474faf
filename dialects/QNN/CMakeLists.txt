tenon_add_dialect(QNN)
tenon_add_library(TenonQNN Conversions.cpp Products.cpp QNN.cpp LINK TenonNN)
