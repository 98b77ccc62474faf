// What `run` and `bench` share: a loaded model, its session and its inputs.

#ifndef TENON_LIB_RUNNER_RUNNER_H
#define TENON_LIB_RUNNER_RUNNER_H

#include "tenon/Runner/RunCommands.h"

#include <map>
#include <memory>
#include <set>

namespace tenon::cli {

Flag inputFlag(std::vector<std::string> &inputs);
Flag threadsFlag(int64_t &threads);

/// A method that returns false has printed an error.
class Runner {
public:
  struct Input {
    const TenonTensorInfo *info;
    /// The file that gave the tensor; empty while there is none.
    std::string path;
    HostTensor tensor;
    /// Only a name can give such an input.
    bool isOverridable = false;

    bool keepsDefault() const { return isOverridable && path.empty(); }
  };

  bool load(const ModelSource &source, int64_t threads, bool profile);
  /// Takes the values of --input, which need not cover every input.
  bool readInputs(std::span<const std::string> arguments);
  /// Every input must have its tensor by the first call, and keep it.
  bool run();
  /// Prints an error about the model, with a note that lists its inputs.
  bool refuseInputs(const std::string &message) const;

  std::unique_ptr<TenonModel, void (*)(TenonModel *)> model{nullptr,
                                                            tenon_model_free};
  std::unique_ptr<TenonSession, void (*)(TenonSession *)> session{
      nullptr, tenon_session_free};
  std::string modelPath;
  std::vector<Input> inputs;
  /// Whether an input may be given again, for a further sample.
  bool takesSamples = false;
  /// The tensors that each input had in the samples before.
  std::map<const Input *, std::vector<HostTensor>> earlier;

private:
  Input *findInput(std::string_view name);
  Input *nextFreeInput();
  bool refuseFolded(const std::string &name) const;
  bool readNamed(const std::string &name, const std::string &path);
  bool readUnnamed(const std::string &path);
  /// Fills all the inputs that are parts of one value with `member`.
  bool readBundle(Input &member, const std::string &path);
  bool fill(Input &input, const std::string &path, HostTensor tensor);

  /// As in ModelSource.
  GivenInputs *given = nullptr;
  /// The initializers that the source lets a run override, but the file does
  /// not.
  std::set<std::string> folded;
  std::vector<TenonTensor> views;
  /// The inputs that were given as NAME=FILE.
  std::set<const Input *> named;
};

} // namespace tenon::cli

#endif // TENON_LIB_RUNNER_RUNNER_H
