# A static zlib keeps tenon-run free of the toolchain's shared libraries.
find_library(TENON_ZLIB NAMES libz.a z REQUIRED)

tenon_add_plain_library(TenonTensorIO Bundles.cpp Npy.cpp Npz.cpp TensorIO.cpp TensorProto.cpp
  LINK TenonFiles ${TENON_ZLIB})
