// A loaded model: its signature, its weights and its code.

#ifndef TENON_LIB_RUNTIME_MODEL_H
#define TENON_LIB_RUNTIME_MODEL_H

#include "Accelerator.h"
#include "Candidates.h"
#include "CustomKernels.h"
#include "SharedObject.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Runtime/Core/States.h"
#include "tenon/Runtime/HostApi.h"
#include "tenon/Support/Files.h"

#include <map>
#include <vector>

namespace tenon::runtime {

/// Nothing in it changes after `load`.
class Model {
public:
  /// `storage` is kept alive with the model. It may be empty, if the caller
  /// owns the file's bytes.
  Model(ModelFile file, MappedBytes storage)
      : file(std::move(file)), storage(std::move(storage)) {}

  Outcome load(const TenonHostApi &api, KernelFinder &finder,
               const char *devices);

  core::InputSignature getInputSignature() const {
    return {inputs.data(),
            inputs.size(),
            equalities.data(),
            equalities.size(),
            inputs.size() - defaults.size(),
            defaults.data()};
  }

  core::StateSignature getStateSignature() const {
    return {states.data(), stateLayouts.data(), states.size(),
            stateEqualities.data(), stateEqualities.size()};
  }

  const char *target = nullptr;
  CompiledModel signature;
  /// The overridable inputs are included.
  std::vector<TenonTensorInfo> inputs, outputs, states;
  std::vector<TenonKernelInfo> kernels;
  /// By the index of their kernel.
  std::map<size_t, CustomOp> customOps;
  const char *weights = nullptr;
  TenonMainFunction entry = nullptr;
  size_t scratchBytes = 0;
  /// Why each better target cannot run here.
  std::string fallback;
  /// Null if all kernels run on the CPU.
  std::unique_ptr<Accelerator> accelerator;
  /// If set, the file's CPU code, for the runs that the device cannot take.
  std::unique_ptr<Model> standby;

private:
  template <typename T>
  using List = flatbuffers::Vector<flatbuffers::Offset<T>>;

  const char *const *keepStrings(const List<flatbuffers::String> &strings);
  Outcome readInfos(const List<schema::Tensor> &tensors,
                    std::vector<TenonTensorInfo> &infos);
  Outcome loadDefaults();
  Outcome loadStates();
  /// Loads the part of the executable that is for a device, if this machine can
  /// run all of it. Fails with no message if it is no better than the CPU's.
  Outcome prepare(const Candidate &candidate, bool hasCpuCode,
                  const DriverTable &drivers);
  Outcome loadExecutable(const schema::Executable &executable,
                         const TenonHostApi &api, KernelFinder &finder);

  ModelFile file;
  MappedBytes storage, alignedWeights;
  std::vector<std::vector<const char *>> stringLists;
  std::vector<std::vector<int64_t>> shapes;
  std::vector<core::Equality> equalities, stateEqualities;
  std::vector<core::StateLayout> stateLayouts;
  std::vector<TenonTensor> defaults;
  std::vector<MappedBytes> alignedDefaults;
  SharedObject code;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_MODEL_H
