// Finds the loops that Enter, Exit and NextIteration nodes spell out.

#ifndef TENON_FRONTEND_TENSORFLOW_FRAMES_H
#define TENON_FRONTEND_TENSORFLOW_FRAMES_H

#include "Flow.h"
#include "SourceGraph.h"
#include "llvm/Support/StringSaver.h"

namespace tenon::tf_frontend {

/// Moves the nodes of each frame into the subgraphs of a While, which has the
/// name of the frame's LoopCond. Each Enter and Exit becomes an Identity beside
/// it. Conditionals within a loop are recovered too.
void recoverLoops(MLIRContext &context, SourceGraph &graph, FlowFacts &facts,
                  llvm::StringSaver &strings);

/// Removes the nodes that an import of `graph` would not run, so that they may
/// be of any op.
void dropIdleNodes(MLIRContext &context, SourceGraph &graph);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_FRAMES_H
