// Takes a compiled model through the same loader as a file.

#include "tenon/Pipeline/Program.h"

#include "tenon/Format/ModelWriter.h"
#include "tenon/Runtime/Outputs.h"
#include "tenon/Support/Interruption.h"

#include <algorithm>

using namespace tenon;

Result<Program> Program::load(const CompiledModel &compiled,
                              std::span<const std::string> plugins,
                              int64_t threads) {
  // The states are given in the order in which the code stores them.
  CompiledModel plain = compiled;
  for (TensorSignature &state : plain.states)
    if (state.lengthAxis > 0) {
      auto axis = state.shape.begin() + std::exchange(state.lengthAxis, 0);
      std::rotate(state.shape.begin(), axis, axis + 1);
    }
  Result<MappedBytes> file = writeModelToMemory(plain);
  if (!file)
    return file.failure();
  Program program(std::move(*file));

  std::vector<const char *> paths;
  for (const std::string &plugin : plugins)
    paths.push_back(plugin.c_str());
  TenonLoadOptions how{.size = sizeof(how),
                       .skipWeightChecksum = 1,
                       .plugins = paths.data(),
                       .pluginCount = paths.size()};
  TenonModel *model = nullptr;
  if (tenon_model_load_memory(program.file.data(), program.file.size(), &how,
                              &model) != TENON_OK)
    return Failure(tenon_last_error());
  program.outputCount = tenon_model_output_count(model);
  program.model.reset(model, tenon_model_free);
  program.threads = threads;
  if (Result<> started = program.startSession(); !started)
    return started.failure();
  return program;
}

Result<> Program::startSession() {
  session.reset();
  TenonSessionOptions options{.size = sizeof(options), .threads = threads};
  TenonSession *created = nullptr;
  if (tenon_session_create(model.get(), &options, &created) != TENON_OK)
    return Failure(tenon_last_error());
  session.reset(created, tenon_session_free);
  return {};
}

Result<std::vector<TenonTensor>>
Program::run(std::span<const TenonTensor> inputs) {
  if (forgets)
    if (Result<> started = startSession(); !started)
      return started.failure();
  if (startsAnew)
    tenon_session_reset(session.get());
  size_t states = startsAnew ? 0 : tenon_model_state_count(model.get()),
         count = inputs.size() - std::min(states, inputs.size());
  for (size_t i = count; i < inputs.size(); ++i) {
    status = tenon_session_set_state(session.get(), i - count, &inputs[i]);
    if (status != TENON_OK)
      return Failure(tenon_last_error());
  }
  status = tenon_session_run_cancellable(
      session.get(), inputs.data(), count,
      [](void *) -> int { return InterruptionScope::isInterrupted(); },
      nullptr);
  if (status != TENON_OK)
    return Failure(tenon_last_error());
  std::vector<TenonTensor> outputs(outputCount);
  for (size_t i = 0; i < outputCount; ++i)
    outputs[i] = *tenon_session_output(session.get(), i);
  for (size_t i = 0; i < states; ++i) {
    const TenonTensor *state = nullptr;
    status = tenon_session_get_state(session.get(), i, &state);
    if (status != TENON_OK)
      return Failure(tenon_last_error());
    outputs.push_back(*state);
  }
  return outputs;
}

MappedBytes Program::takeOutput(size_t index) {
  MappedBytes memory;
  runtime::swapOutput(*session, index, memory);
  return memory;
}
