// A plugin that keeps clang-tidy's checks out of system headers.
//
// clang-tidy 21 matches every check against all of MLIR and the standard
// library, which is over 90% of its time, and then discards what it found
// there.

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {

struct NarrowTraversal : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    const SourceManager &sources = context.getSourceManager();
    std::vector<Decl *> own;
    // `decls` would read the whole precompiled header.
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls()) {
      SourceLocation loc = sources.getExpansionLoc(decl->getLocation());
      if (loc.isValid() && !sources.isInSystemHeader(loc))
        own.push_back(decl);
    }
    context.setTraversalScope(own);
  }
};

struct OwnCodeOnly : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<NarrowTraversal>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const FrontendPluginRegistry::Add<OwnCodeOnly>
    registration("own-code-only", "Hides system headers from AST matchers");

} // namespace
