// The runtime for C++17: handles that free themselves, and exceptions.
//
// It is all in this header, over tenon/Runtime.h, whose rules for threads and
// memory hold here too.

#ifndef TENON_RUNTIMECPP_H
#define TENON_RUNTIMECPP_H

#include "Runtime.h"

#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace tenon::rt {

/// A failed call, with the runtime's message.
class Error : public std::runtime_error {
public:
  Error(TenonStatus status, const std::string &message)
      : std::runtime_error(message), code(status) {}
  TenonStatus status() const { return code; }

private:
  TenonStatus code;
};

namespace detail {

inline void check(TenonStatus status) {
  if (status != TENON_OK)
    throw Error(status, tenon_last_error());
}

/// Holds back an exception, since generated code cannot be unwound.
struct Poll {
  const std::function<bool()> &isCancelled;
  std::exception_ptr thrown;

  static int ask(void *data) {
    auto &self = *static_cast<Poll *>(data);
    try {
      return self.isCancelled();
    } catch (...) {
      self.thrown = std::current_exception();
      return 1;
    }
  }
};

template <typename T>
constexpr TenonDataType getDataType() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "name the element type, as for float16");
  constexpr TenonDataType integers[][4] = {
      {TENON_UINT8, TENON_UINT16, TENON_UINT32, TENON_UINT64},
      {TENON_INT8, TENON_INT16, TENON_INT32, TENON_INT64}};
  if (std::is_same_v<T, bool>)
    return TENON_BOOL;
  if (std::is_floating_point_v<T>)
    return std::is_same_v<T, float> ? TENON_FLOAT32 : TENON_FLOAT64;
  return integers[std::is_signed_v<T>][sizeof(T) == 8 ? 3 : sizeof(T) / 2];
}

} // namespace detail

/// A dense row-major tensor. It owns its shape, but not its elements.
class Tensor {
public:
  Tensor(TenonDataType dtype, const void *data, std::vector<int64_t> shape)
      : type(dtype), elements(data), extents(std::move(shape)) {}
  template <typename T>
  Tensor(const T *data, std::vector<int64_t> shape)
      : Tensor(detail::getDataType<T>(), data, std::move(shape)) {}

  /// Stands for the default of an overridable input.
  static Tensor useDefault() { return {TenonDataType(), nullptr, {}}; }

  TenonDataType dtype() const { return type; }
  const std::vector<int64_t> &shape() const { return extents; }
  /// The number of elements.
  size_t size() const {
    size_t count = 1;
    for (int64_t extent : extents)
      count *= static_cast<size_t>(extent);
    return count;
  }
  /// Throws unless `T` is the element type or `void`.
  template <typename T = void>
  const T *data() const {
    if constexpr (!std::is_void_v<T>)
      if (type != detail::getDataType<T>())
        throw Error(TENON_INVALID_ARGUMENT,
                    "the tensor has type number " + std::to_string(type) +
                        ", not " + std::to_string(detail::getDataType<T>()));
    return static_cast<const T *>(elements);
  }

private:
  TenonDataType type;
  const void *elements;
  std::vector<int64_t> extents;
};

/// Any number of threads may share one. Its sessions may outlive it.
class Model {
public:
  /// The options' `size` is set here.
  static Model fromFile(const std::string &path,
                        TenonLoadOptions options = {}) {
    options.size = sizeof options;
    TenonModel *model = nullptr;
    detail::check(tenon_model_load_file(path.c_str(), &options, &model));
    return Model(model);
  }
  /// The bytes must outlive the model and its sessions.
  static Model fromMemory(const void *bytes, size_t size,
                          TenonLoadOptions options = {}) {
    options.size = sizeof options;
    TenonModel *model = nullptr;
    detail::check(tenon_model_load_memory(bytes, size, &options, &model));
    return Model(model);
  }

  /// The model owns the names and shapes in these.
  std::vector<TenonTensorInfo> inputs() const {
    return list(tenon_model_input);
  }
  std::vector<TenonTensorInfo> outputs() const {
    return list(tenon_model_output);
  }
  /// Those that may follow the inputs in a run.
  std::vector<TenonTensorInfo> overridable() const {
    return list(tenon_model_overridable);
  }
  /// Those that each session keeps between runs.
  std::vector<TenonTensorInfo> states() const {
    return list(tenon_model_state);
  }
  const char *target() const { return tenon_model_target(get()); }

  /// For the rest of the C interface.
  TenonModel *get() const { return handle.get(); }

private:
  explicit Model(TenonModel *model) : handle(model, tenon_model_free) {}

  std::vector<TenonTensorInfo> list(decltype(tenon_model_input) *at) const {
    std::vector<TenonTensorInfo> infos;
    while (const TenonTensorInfo *info = at(get(), infos.size()))
      infos.push_back(*info);
    return infos;
  }

  std::unique_ptr<TenonModel, void (*)(TenonModel *)> handle;
};

/// It serves one calling thread at a time.
class Session {
public:
  /// `threads` counts the caller, and 0 means one for each CPU.
  explicit Session(const Model &model, int64_t threads = 0)
      : Session(model, withThreads(threads)) {}
  Session(const Model &model, TenonSessionOptions options) {
    options.size = sizeof options;
    TenonSession *session = nullptr;
    detail::check(tenon_session_create(model.get(), &options, &session));
    handle.reset(session);
  }

  /// Inputs and outputs are in the signature's order. The outputs' elements are
  /// valid until the next run, to which they may be passed.
  std::vector<Tensor> run(const std::vector<Tensor> &inputs) {
    return run(inputs, nullptr);
  }
  /// Throws an Error with TENON_CANCELLED once `isCancelled` returns true, or
  /// else what that throws. tenon_session_run_cancellable says when it is
  /// asked.
  std::vector<Tensor> run(const std::vector<Tensor> &inputs,
                          const std::function<bool()> &isCancelled) {
    std::vector<TenonTensor> given;
    given.reserve(inputs.size());
    for (const Tensor &input : inputs)
      given.push_back(view(input));
    detail::Poll poll{isCancelled, nullptr};
    TenonStatus status = tenon_session_run_cancellable(
        get(), given.data(), given.size(),
        isCancelled ? detail::Poll::ask : nullptr, &poll);
    if (poll.thrown)
      std::rethrow_exception(poll.thrown);
    detail::check(status);
    std::vector<Tensor> outputs;
    while (const TenonTensor *output =
               tenon_session_output(get(), outputs.size()))
      outputs.push_back(wrap(*output));
    return outputs;
  }

  // Runtime.h describes these, as tenon_session_get_state and so on.
  Tensor getState(size_t index) {
    const TenonTensor *state = nullptr;
    detail::check(tenon_session_get_state(get(), index, &state));
    return wrap(*state);
  }
  void setState(size_t index, const Tensor &state) {
    TenonTensor given = view(state);
    detail::check(tenon_session_set_state(get(), index, &given));
  }
  void reset() { tenon_session_reset(get()); }
  void truncate(int64_t length) {
    detail::check(tenon_session_truncate(get(), length));
  }

  /// For the rest of the C interface.
  TenonSession *get() const { return handle.get(); }

private:
  static TenonTensor view(const Tensor &tensor) {
    return {tensor.dtype(), static_cast<int32_t>(tensor.shape().size()),
            tensor.shape().data(), tensor.data()};
  }
  static Tensor wrap(const TenonTensor &tensor) {
    return {static_cast<TenonDataType>(tensor.dtype), tensor.data,
            std::vector<int64_t>(tensor.shape, tensor.shape + tensor.rank)};
  }
  static TenonSessionOptions withThreads(int64_t threads) {
    TenonSessionOptions options{};
    options.threads = threads;
    return options;
  }

  std::unique_ptr<TenonSession, void (*)(TenonSession *)> handle{
      nullptr, tenon_session_free};
};

} // namespace tenon::rt

#endif // TENON_RUNTIMECPP_H
