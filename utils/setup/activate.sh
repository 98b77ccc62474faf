# Sourced by the scripts in utils/. Enters the toolchain's environment, which it installs
# first if need be, and sets `root` to the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
TENON_ENV=$("$root/utils/setup/install" env "$root/environment.yml")
TENON_CACHE=$(dirname "$TENON_ENV")

# Settings made for other compilers and other Pythons, by hand or by `conda activate`.
unset CC CXX CPP LD AR RANLIB CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH \
  CPLUS_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH PKG_CONFIG_PATH LLVM_DIR MLIR_DIR LLD_DIR \
  LLVM_ROOT MLIR_ROOT LLD_ROOT CONDA_PREFIX CONDA_BUILD_SYSROOT VIRTUAL_ENV MYPYPATH \
  PYTEST_ADDOPTS LIT_OPTS GTEST_FILTER "${!CMAKE_@}" "${!PYTHON@}"

export TENON_ENV TENON_CACHE PATH=$TENON_ENV/bin:$TENON_ENV/libexec/llvm:$PATH
export PYTHONPATH=$root/utils:$root/build/python PYTHONNOUSERSITE=1
export CCACHE_DIR=$TENON_CACHE/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# One job a core, as far as each can have the 2 GiB that clang may need for an MLIR file.
count_jobs() {
  local bytes limit cores jobs
  bytes=$(($(sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo) * 1024))
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit < bytes)); then bytes=$limit; fi
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  jobs=$((bytes >> 31))
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}
export TENON_JOBS=${TENON_JOBS:-$(count_jobs)}
