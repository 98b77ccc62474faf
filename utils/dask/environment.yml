# Dask, which only the tests of `tenon build --dask` need.
name: tenon-dask
channels:
  - conda-forge
dependencies:
  - python=3.11
  - dask-core
  - distributed
