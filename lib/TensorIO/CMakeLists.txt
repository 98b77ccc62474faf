# A static zlib keeps tenon-run free of the toolchain's shared libraries.
find_library(TENON_ZLIB NAMES libz.a z)
set(npz Npz.cpp LINK ${TENON_ZLIB})
if(TENON_RUNTIME_ONLY AND NOT TENON_ZLIB)
  set(npz NoZlib.cpp LINK)
endif()

tenon_add_plain_library(TenonTensorIO Bundles.cpp Npy.cpp TensorIO.cpp TensorProto.cpp
  ${npz} TenonFiles)
