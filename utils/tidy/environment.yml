# Clang's headers, which only OwnCodeOnly.cpp needs. The version is the toolchain's.
name: tenon-tidy
channels:
  - conda-forge
dependencies:
  - clangdev=21.1.8
