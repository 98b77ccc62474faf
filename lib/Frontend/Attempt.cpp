// An error's one metadata entry says whether it rejects a node's operands.

#include "Attempt.h"

#include "tenon/Support/Origin.h"

using namespace tenon;

/// Whether a parser's message speaks of a limit of Tenon's.
static bool statesLimit(StringRef message) {
  static constexpr StringLiteral phrases[] = {
      "support", "compile time", "run time", "too large", "not known"};
  return llvm::any_of(
      phrases, [&](StringRef phrase) { return message.contains(phrase); });
}

ErrorSource::ErrorSource(MLIRContext *context, Kind kind)
    : ScopedDiagnosticHandler(context, [kind](Diagnostic &diagnostic) {
        if (diagnostic.getMetadata().empty())
          diagnostic.getMetadata().emplace_back(
              int(kind == Parser && !statesLimit(diagnostic.str())));
        return failure();
      }) {}

void HeldDiagnostic::emit() const {
  Diagnostic diagnostic(loc, severity);
  diagnostic << Twine(text);
  for (const std::string &note : notes)
    diagnostic.attachNote() << Twine(note);
  diagnostic.getMetadata().emplace_back(int(rejectsOperands));
  loc.getContext()->getDiagEngine().emit(std::move(diagnostic));
}

StringRef HeldDiagnostic::getCause() const {
  StringRef cause = text;
  cause.consume_front(describeNode(loc) + ": ");
  return cause;
}

Attempt Attempt::run(MLIRContext *context, function_ref<LogicalResult()> step) {
  Attempt attempt;
  ScopedDiagnosticHandler hold(context, [&](Diagnostic &diagnostic) {
    HeldDiagnostic held{diagnostic.getLocation(), diagnostic.getSeverity(),
                        diagnostic.str()};
    for (const Diagnostic &note : diagnostic.getNotes())
      held.notes.push_back(note.str());
    held.rejectsOperands = !diagnostic.getMetadata().empty() &&
                           diagnostic.getMetadata().front().getAsInteger();
    attempt.diagnostics.push_back(std::move(held));
  });
  attempt.hasSucceeded = succeeded(step()) && !attempt.getError();
  return attempt;
}

LogicalResult Attempt::commit() const {
  for (const HeldDiagnostic &diagnostic : diagnostics)
    diagnostic.emit();
  return success(hasSucceeded);
}

static bool isError(const HeldDiagnostic &diagnostic) {
  return diagnostic.severity == DiagnosticSeverity::Error;
}

const HeldDiagnostic *Attempt::getError() const {
  const auto *found = llvm::find_if(diagnostics, isError);
  return found == diagnostics.end() ? nullptr : found;
}

bool Attempt::rejectsOperands() const {
  return getError() &&
         llvm::all_of(diagnostics, [](const HeldDiagnostic &diagnostic) {
           return !isError(diagnostic) || diagnostic.rejectsOperands;
         });
}

void Attempt::warn() const {
  HeldDiagnostic warning = *getError();
  warning.severity = DiagnosticSeverity::Warning;
  warning.notes.emplace_back(
      "only a run that reaches the node with such inputs fails");
  warning.emit();
}
