// A model that the compiler has made and now runs itself.

#ifndef TENON_PIPELINE_PROGRAM_H
#define TENON_PIPELINE_PROGRAM_H

#include "tenon/Format/CompiledModel.h"
#include "tenon/Runtime.h"
#include "tenon/Support/Files.h"

#include <memory>

namespace tenon {

class Program {
public:
  /// `plugins` have the kernels of custom ops. With 0 `threads`, a run takes
  /// every CPU.
  static Result<Program> load(const CompiledModel &compiled,
                              std::span<const std::string> plugins = {},
                              int64_t threads = 0);

  /// Gives each later run a session of its own, so that custom kernels carry no
  /// state from one to the next.
  void forgetBetweenRuns() { forgets = true; }

  /// Lets each later run start from the first values of the states, which are
  /// then neither inputs nor outputs.
  void startEachRunAnew() { startsAnew = true; }

  /// Gives the outputs, which are valid until the next run. As in `@main`, the
  /// states follow both the inputs and the outputs.
  Result<std::vector<TenonTensor>> run(std::span<const TenonTensor> inputs);
  TenonStatus getLastStatus() const { return status; }
  /// Gives up the memory that holds an output of the latest run.
  MappedBytes takeOutput(size_t index);

  /// The bytes of its .tenon file.
  std::string_view getFile() const { return file.view(); }

private:
  explicit Program(MappedBytes file) : file(std::move(file)) {}

  Result<> startSession();

  MappedBytes file;
  std::shared_ptr<TenonModel> model;
  int64_t threads = 0;
  bool forgets = false, startsAnew = false;
  std::shared_ptr<TenonSession> session;
  size_t outputCount = 0;
  TenonStatus status = TENON_OK;
};

} // namespace tenon

#endif // TENON_PIPELINE_PROGRAM_H
