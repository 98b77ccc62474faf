// The bytes of a .tenon file, and what runs them.

#ifndef TENON_LIB_PYTHON_MODEL_H
#define TENON_LIB_PYTHON_MODEL_H

#include "Native.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/Files.h"

#include <memory>

namespace tenon::python {

/// The ports of the required inputs, of those that have a default, of the
/// outputs, of all overridable initializers, and of the states. The
/// standard and the custom metadata follow.
nb::tuple describeSignature(const CompiledModel &model);

/// The GIL guards every member. Errors start with `subject`, as the tools' do.
class Model {
public:
  Model(std::string subject, MappedBytes file, std::vector<std::string> plugins)
      : subject(std::move(subject)), file(std::move(file)),
        plugins(std::move(plugins)) {}
  Model(const Model &) = delete;
  ~Model() { forgetForkedSessions(); }

  /// The signature and the targets. It loads no code.
  nb::tuple describe() const;
  /// Has an effect only before the code is loaded.
  void chooseDevice(nb::handle list) { device = fromPython(list); }
  /// Loads the code, unless it is loaded.
  void load();
  /// The target that is loaded, why no better one is, and its device.
  nb::tuple describeChoice();
  /// An input that is None keeps its default. `buffers` is empty, or has None
  /// or a tensor for each output, which the run writes in place and returns if
  /// it fits and overlaps no other. `isCancelled` is a function or None.
  nb::list run(const nb::list &inputs, const nb::list &buffers, int64_t threads,
               nb::handle isCancelled);
  void save(nb::handle path) const;

private:
  friend class OwnSession;
  using Session = std::unique_ptr<TenonSession, decltype(&tenon_session_free)>;

  [[noreturn]] void fail(std::string_view message, TenonStatus status) const {
    raiseError(joinText(subject, ": error: ", message), status);
  }
  void check(TenonStatus status) const {
    if (status != TENON_OK)
      fail(tenon_last_error(), status);
  }
  void forgetForkedSessions();
  Session createSession(int64_t threads);
  Session takeSession(int64_t threads);
  nb::list runOn(TenonSession &running, const nb::list &inputs,
                 const nb::list &buffers, nb::handle isCancelled);
  nb::tuple takeOutput(TenonSession &session, size_t index);

  std::string subject, device;
  MappedBytes file;
  std::vector<std::string> plugins;
  std::unique_ptr<TenonModel, decltype(&tenon_model_free)> loaded{
      nullptr, tenon_model_free};
  /// Each run that is under way has a session of its own. These are free, with
  /// the number of threads that each was asked for.
  std::vector<std::pair<int64_t, Session>> idle;
  int idleProcess = 0;
  /// For each output, the memory of an array that has died. Reusing it saves
  /// the page faults, which would cost more than a copy.
  std::shared_ptr<std::vector<MappedBytes>> spares;
};

/// A session that one caller keeps, with its state. The model must outlive it,
/// and the caller makes one call at a time.
class OwnSession {
public:
  OwnSession(Model &model, int64_t threads);
  OwnSession(const OwnSession &) = delete;
  ~OwnSession();

  nb::list run(const nb::list &inputs, const nb::list &buffers,
               nb::handle isCancelled);
  nb::tuple getState(size_t index);
  void setState(size_t index, nb::handle tensor);
  void reset() { tenon_session_reset(session.get()); }
  void truncate(int64_t length);

private:
  Model &model;
  Model::Session session;
  int process;
};

} // namespace tenon::python

#endif // TENON_LIB_PYTHON_MODEL_H
