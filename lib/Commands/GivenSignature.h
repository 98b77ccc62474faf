// Lets the inputs of `run` and `bench` settle what a source model leaves open.

#ifndef TENON_LIB_COMMANDS_GIVENSIGNATURE_H
#define TENON_LIB_COMMANDS_GIVENSIGNATURE_H

#include "tenon/Registry/Import.h"
#include "tenon/Runner/RunCommands.h"

namespace tenon::driver {

/// Serves as `ImportRequest::completeSignature`. The model is compiled for
/// these tensors alone, so an input with no rank gets their exact shape, and an
/// initializer that is overridden is replaced.
class GivenSignature {
public:
  /// `arguments` are the values of --input. With `keepsInputs`, every one of
  /// them stays an input.
  GivenSignature(std::span<const std::string> arguments, bool keepsInputs)
      : arguments(arguments), keepsInputs(keepsInputs) {}

  bool complete(const CompiledModel &declared, ImportRequest &request);

  /// After the compilation, the tensors for its run. Null if none were read.
  cli::GivenInputs *getInputs();

private:
  std::span<const std::string> arguments;
  bool keepsInputs;
  std::optional<cli::GivenInputs> given;
  std::vector<std::string> replaced;
};

} // namespace tenon::driver

#endif // TENON_LIB_COMMANDS_GIVENSIGNATURE_H
