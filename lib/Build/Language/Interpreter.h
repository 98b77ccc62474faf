// Runs a file of the Tenonfile's language, a subset of Starlark. Library
// TenonLanguage, which needs no LLVM and reaches the world only through a Host.

#ifndef TENON_LIB_BUILD_LANGUAGE_INTERPRETER_H
#define TENON_LIB_BUILD_LANGUAGE_INTERPRETER_H

#include "Value.h"

namespace tenon::starlark {

class Interpreter;

struct NamedArgument {
  std::string name;
  Value value;
  Position position;
};

/// The arguments of a call.
struct Call {
  Interpreter &interpreter;
  Heap &heap;
  std::string_view name;
  /// For a method, the value before the dot.
  Value receiver;
  Values unnamed;
  std::vector<NamedArgument> named;

  /// Removes a named argument. Gives None if there is none.
  Value take(std::string_view key);
  /// Checks the number of unnamed arguments, and that no named one is left.
  void expect(size_t least, size_t most) const;
  /// None if the argument is left out.
  Value operator[](size_t index) const {
    return index < unnamed.size() ? unnamed[index] : Value();
  }
  int64_t getInt(size_t index) const;
  const std::string &getString(size_t index) const;

  /// The names that `take` was asked for.
  std::vector<std::string> known;
};

using Natives = std::map<std::string, Native, std::less<>>;

const Natives &getBuiltins();
const Natives &getStringMethods();
/// Empty for a type that has none.
const Natives &getMethods(const Value &value);

struct Frame {
  /// The function that runs, or null for a file's top level.
  const Node *function = nullptr;
  Position position;
};

/// A place, with the calls and loads that led to it, the outermost first.
struct Trace {
  std::vector<Frame> frames;

  /// "FILE:LINE:COLUMN: error: MESSAGE", the line, a caret and the calls. A
  /// `position` takes the place of the innermost one.
  std::string describe(std::string_view message, Position position = {}) const;
};

struct Host {
  std::function<Result<std::string>(const std::string &path)> readFile;
  std::function<void(const std::string &line)> print;
  /// Functions beyond the built-in ones. They report errors through `fail`.
  Natives functions;
  int64_t maxSteps = Heap::defaultMaxSteps;
};

/// Values and positions are valid as long as their interpreter.
class Interpreter {
public:
  /// How deep calls, statements and expressions may nest, all together.
  static constexpr int maxDepth = 1000;

  explicit Interpreter(Host host)
      : host(std::move(host)), heap(this->host.maxSteps) {}

  /// Call it once. A failure's message is the whole report.
  Result<> run(const std::string &path);

  /// After `run`, calls a function as if from `place`, with a limit of steps of
  /// its own. The argument is frozen, and so is all that the file made, so the
  /// call leaves no trace. It fails by an error, or by giving False. A
  /// failure's message is the whole report, in which `prefix` precedes the
  /// error.
  Result<> check(const Value &function, const Trace &place,
                 const std::function<Value(Heap &)> &makeArgument,
                 std::string_view prefix);

  Value call(const Value &function, Values unnamed,
             std::vector<NamedArgument> named = {});
  /// A method, or a struct's field.
  Value getMethod(const Value &receiver, const std::string &name);
  const Trace &getTrace() const { return trace; }
  void print(const std::string &line) const { host.print(line); }

private:
  enum class Flow : uint8_t { Next, Break, Continue, Return };
  struct Module {
    Source source;
    Node tree;
    Slots globals;
    /// Null until the file has run to its end.
    Scope *scope = nullptr;
  };
  class Step;

  void predeclare();
  Module &runFile(const std::string &path, std::string_view text);
  void load(const Node &node, Scope &scope);
  Scope &makeScope(const Node &owner, Scope *outer);
  void reach(const Node &node) { trace.frames.back().position = node.position; }

  Flow execute(const Node &node, Scope &scope);
  Flow executeFor(const Node &node, Scope &scope);
  void assign(const Node &target, const Value &value, Scope &scope);
  void update(const Node &node, Scope &scope);

  Value evaluate(const Node &node, Scope &scope);
  Value evaluateStrict(const Node &node, Scope &scope);
  Value evaluateCall(const Node &node, Scope &scope);
  Value makeFunction(const Node &node, Scope &scope);
  void runClauses(const Node &node, size_t index, Scope &scope,
                  const Value &result);
  void bindArguments(const Function &function, Call &call, Scope &scope);

  Host host;
  Heap heap;
  Slots predeclaredSlots;
  Scope predeclared;
  std::map<std::string, Module> modules;
  /// An error leaves it as it is, for `run` to report.
  Trace trace;
  int depth = 0;
  /// The value of the latest `return`.
  Value returned;
};

} // namespace tenon::starlark

#endif // TENON_LIB_BUILD_LANGUAGE_INTERPRETER_H
