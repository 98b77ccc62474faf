// Lets a long pass say how far it has come.

#ifndef TENON_LIB_PIPELINE_PROGRESS_H
#define TENON_LIB_PIPELINE_PROGRESS_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/Twine.h"

namespace tenon {

/// That of the thread's compilation, if it shows its steps.
inline thread_local llvm::function_ref<void(const llvm::Twine &)>
    progressObserver;

inline void reportProgress(const llvm::Twine &step) {
  if (progressObserver)
    progressObserver(step);
}

} // namespace tenon

#endif // TENON_LIB_PIPELINE_PROGRESS_H
