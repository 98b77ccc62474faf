// Walks the syntax tree.

#include "Interpreter.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>

using namespace tenon;
using namespace tenon::starlark;

std::string Trace::describe(std::string_view message, Position position) const {
  if (!position.source)
    position = frames.back().position;
  std::string text =
      joinText(position.str(), ": error: ", message, "\n", position.excerpt());
  for (size_t i = frames.size(); i-- > 1;) {
    const Node *function = frames[i].function;
    text +=
        joinText("\n  note: in '",
                 function ? function->text : frames[i].position.source->name,
                 function ? "', called from " : "', loaded from ",
                 frames[i - 1].position.str());
  }
  return text;
}

/// Accounts for one step, and for one level of the stack while it lives.
class Interpreter::Step {
public:
  Step(Interpreter &interpreter, const Node &node) : depth(interpreter.depth) {
    if (node.position.source)
      interpreter.reach(node);
    interpreter.heap.spend(1);
    if (++depth > maxDepth)
      fail("calls and expressions nest more than ", maxDepth, " levels deep");
  }
  ~Step() { --depth; }

private:
  int &depth;
};

static std::optional<Value> &getVariable(const Node &name, Scope *scope) {
  for (size_t i = 0; i < name.hops; ++i)
    scope = scope->outer;
  return scope->variables[name.slot];
}

Scope &Interpreter::makeScope(const Node &owner, Scope *outer) {
  heap.spend(owner.slotCount);
  auto *scope = heap.make<Scope>();
  scope->outer = outer;
  scope->variables.resize(owner.slotCount);
  return *scope;
}

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

void Interpreter::predeclare() {
  auto add = [&](const std::string &name, Value value) {
    predeclaredSlots[name] = predeclared.variables.size();
    predeclared.variables.emplace_back(value);
  };
  add("None", {});
  add("True", {true});
  add("False", {false});
  for (const Natives *natives :
       {&getBuiltins(), &std::as_const(host).functions})
    for (const auto &[name, native] : *natives) {
      auto *function = heap.make<Function>();
      function->name = name;
      function->native = &native;
      add(name, {function});
    }
}

Result<> Interpreter::run(const std::string &path) {
  Result<std::string> text = host.readFile(path);
  if (!text)
    return Failure(path, ": error: ", text.message());
  predeclare();
  try {
    runFile(path, *text);
  } catch (const Error &error) {
    return Failure(trace.describe(error.message, error.position));
  }
  return {};
}

Result<> Interpreter::check(const Value &function, const Trace &place,
                            const std::function<Value(Heap &)> &makeArgument,
                            std::string_view prefix) {
  size_t mark = heap.getMark();
  heap.allow(INT64_MAX);
  Value argument = makeArgument(heap);
  heap.freezeSince(mark);
  heap.allow(host.maxSteps);
  trace = {{{nullptr, place.frames.back().position}}};
  Result<> result;
  try {
    if (Value answer = call(function, {argument});
        answer.getBool() && !answer.isTrue())
      fail("its function returned False");
  } catch (const Error &error) {
    result = Failure(
        trace.describe(joinText(prefix, error.message), error.position));
  }
  heap.freeSince(mark);
  return result;
}

Interpreter::Module &Interpreter::runFile(const std::string &path,
                                          std::string_view text) {
  Module &module =
      modules.try_emplace(path, Module{{path, text}}).first->second;
  trace.frames.push_back({nullptr, {&module.source}});
  heap.spendOnText(module.source.text.size());
  module.tree = parse(module.source);
  module.globals = resolve(module.tree, predeclaredSlots);
  size_t mark = heap.getMark();
  Scope &scope = makeScope(module.tree, &predeclared);
  execute(module.tree, scope);
  heap.freezeSince(mark);
  module.scope = &scope;
  trace.frames.pop_back();
  return module;
}

void Interpreter::load(const Node &node, Scope &scope) {
  std::string path =
      (std::filesystem::path(node.position.source->name).parent_path() /
       node.text)
          .lexically_normal();
  if (auto found = modules.find(path); found == modules.end()) {
    Result<std::string> text = host.readFile(path);
    if (!text)
      fail("cannot load '", path, "': ", text.message());
    runFile(path, *text);
  } else if (!found->second.scope) {
    std::string cycle;
    for (const Frame &frame : trace.frames)
      if (!cycle.empty() || frame.position.source->name == path)
        cycle += frame.position.source->name + " -> ";
    fail("the loads form a cycle: ", cycle, path);
  }

  const Module &module = modules.at(path);
  for (const Node &entry : node.children) {
    auto found = module.globals.find(entry.text);
    if (found == module.globals.end() ||
        !module.scope->variables[found->second])
      failAt(entry.position, "'", path, "' does not define '", entry.text, "'",
             found == module.globals.end()
                 ? suggestName(entry.text, keysOf(module.globals))
                 : "");
    assign(entry.children[0], *module.scope->variables[found->second], scope);
  }
}

//===----------------------------------------------------------------------===//
// Statements
//===----------------------------------------------------------------------===//

Interpreter::Flow Interpreter::execute(const Node &node, Scope &scope) {
  Step step(*this, node);
  const std::vector<Node> &parts = node.children;
  switch (node.kind) {
  case Node::Block:
    for (const Node &statement : parts)
      if (Flow flow = execute(statement, scope); flow != Flow::Next)
        return flow;
    break;
  case Node::If:
    for (size_t i = 0; i < parts.size(); i += 2) {
      if (i + 1 == parts.size())
        return execute(parts[i], scope);
      if (evaluate(parts[i], scope).isTrue())
        return execute(parts[i + 1], scope);
    }
    break;
  case Node::For:
    return executeFor(node, scope);
  case Node::Break:
    return Flow::Break;
  case Node::Continue:
    return Flow::Continue;
  case Node::Return:
    returned = evaluate(parts[0], scope);
    return Flow::Return;
  case Node::Assign:
    assign(parts[0], evaluate(parts[1], scope), scope);
    break;
  case Node::Update:
    update(node, scope);
    break;
  case Node::Load:
    load(node, scope);
    break;
  default:
    evaluate(node, scope);
  }
  return Flow::Next;
}

Interpreter::Flow Interpreter::executeFor(const Node &node, Scope &scope) {
  Flow flow = Flow::Next;
  Value sequence = evaluate(node.children[1], scope);
  reach(node.children[1]);
  heap.iterate(sequence, [&](Value item) {
    assign(node.children[0], item, scope);
    flow = execute(node.children[2], scope);
    return flow == Flow::Next || flow == Flow::Continue;
  });
  return flow == Flow::Return ? flow : Flow::Next;
}

void Interpreter::assign(const Node &target, const Value &value, Scope &scope) {
  Step step(*this, target);
  const std::vector<Node> &parts = target.children;
  if (target.kind == Node::Name) {
    getVariable(target, &scope) = value;
  } else if (target.kind == Node::Index) {
    Value container = evaluate(parts[0], scope);
    Value index = evaluate(parts[1], scope);
    reach(target);
    heap.setElement(container, index, value);
  } else {
    Values items = heap.getItems(value);
    if (items.size() != parts.size())
      fail("cannot assign ", countOf(items.size(), "value"), " to ",
           countOf(parts.size(), "target"));
    for (size_t i = 0; i < parts.size(); ++i)
      assign(parts[i], items[i], scope);
  }
}

void Interpreter::update(const Node &node, Scope &scope) {
  auto combine = [&](const Value &old) {
    Value operand = evaluate(node.children[1], scope);
    reach(node);
    return heap.inPlace(node.text, old, operand);
  };
  const Node &target = node.children[0];
  if (target.kind == Node::Name)
    return assign(target, combine(evaluate(target, scope)), scope);
  Value container = evaluate(target.children[0], scope);
  Value index = evaluate(target.children[1], scope);
  reach(target);
  heap.setElement(container, index, combine(heap.getElement(container, index)));
}

//===----------------------------------------------------------------------===//
// Expressions
//===----------------------------------------------------------------------===//

Value Interpreter::evaluate(const Node &node, Scope &scope) {
  Step step(*this, node);
  const std::vector<Node> &parts = node.children;
  switch (node.kind) {
  case Node::Absent:
    return {};
  case Node::Int:
    return {node.integer};
  case Node::Float:
    return {node.number};
  case Node::String:
    return heap.makeString(node.text);
  case Node::Name:
    if (const std::optional<Value> &value = getVariable(node, &scope))
      return *value;
    fail("'", node.text, "' is used before it is assigned");
  case Node::Conditional:
    return evaluate(parts[evaluate(parts[0], scope).isTrue() ? 1 : 2], scope);
  case Node::Function:
    return makeFunction(node, scope);
  case Node::Call:
    return evaluateCall(node, scope);
  case Node::ListLoop:
  case Node::DictLoop: {
    Value result = node.kind == Node::ListLoop ? heap.makeList({})
                                               : Value{heap.make<Dict>()};
    runClauses(node, 1, makeScope(node, &scope), result);
    return result;
  }
  default:
    if (node.kind != Node::Binary || (node.text != "and" && node.text != "or"))
      return evaluateStrict(node, scope);
    Value left = evaluate(parts[0], scope);
    return left.isTrue() == (node.text == "or") ? left
                                                : evaluate(parts[1], scope);
  }
}

/// For the nodes that need the values of all their children.
Value Interpreter::evaluateStrict(const Node &node, Scope &scope) {
  Values values;
  values.reserve(node.children.size());
  for (const Node &child : node.children)
    values.push_back(evaluate(child, scope));
  reach(node);
  switch (node.kind) {
  case Node::Unary:
    return heap.unary(node.text, values[0]);
  case Node::Binary:
    return heap.binary(node.text, values[0], values[1]);
  case Node::Dot:
    return getMethod(values[0], node.text);
  case Node::Index:
    return heap.getElement(values[0], values[1]);
  case Node::Slice:
    return heap.slice(values[0], values[1], values[2], values[3]);
  case Node::Dict: {
    auto *dict = heap.make<Dict>();
    for (size_t i = 0; i < values.size(); ++i) {
      const Values &entry = values[i].getIf<List>()->items;
      reach(node.children[i]);
      if (heap.find(*dict, entry[0]))
        fail("the key ", heap.repr(entry[0]), " appears twice");
      heap.insert(*dict, entry[0], entry[1]);
    }
    return {dict};
  }
  default:
    return heap.makeList(std::move(values), node.kind == Node::Tuple);
  }
}

void Interpreter::runClauses(const Node &node, size_t index, Scope &scope,
                             const Value &result) {
  Step step(*this, node);
  if (index == node.children.size()) {
    Value item = evaluate(node.children[0], scope);
    if (auto *list = result.getIf<List>())
      return list->items.push_back(item);
    const Values &entry = item.getIf<List>()->items;
    return heap.insert(*result.getIf<Dict>(), entry[0], entry[1]);
  }
  const Node &clause = node.children[index], &operand = clause.children.back();
  Value value = evaluate(operand, index == 1 ? *scope.outer : scope);
  reach(operand);
  if (clause.kind == Node::ForClause)
    heap.iterate(value, [&](Value item) {
      assign(clause.children[0], item, scope);
      runClauses(node, index + 1, scope, result);
      return true;
    });
  else if (value.isTrue())
    runClauses(node, index + 1, scope, result);
}

Value Interpreter::getMethod(const Value &receiver, const std::string &name) {
  if (auto *record = receiver.getIf<Struct>()) {
    if (auto field = record->fields.find(name); field != record->fields.end())
      return field->second;
    std::string names;
    for (const std::string &known : keysOf(record->fields))
      names += (names.empty() ? "" : ", ") + known;
    fail("there is no field '", name, "' here; the fields are ", names);
  }
  const Natives &methods = getMethods(receiver);
  auto found = methods.find(name);
  if (found == methods.end())
    fail("the type ", receiver.getType(), " has no method '", name, "'",
         suggestName(name, keysOf(methods)));
  auto *method = heap.make<Function>();
  method->name = found->first;
  method->native = &found->second;
  method->receiver = receiver;
  return {method};
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

static std::span<const Node> getParameters(const Node &function) {
  return std::span(function.children).subspan(1);
}

Value Interpreter::makeFunction(const Node &node, Scope &scope) {
  heap.spend(node.children.size());
  auto *function = heap.make<Function>();
  function->name = node.text;
  function->node = &node;
  function->outer = &scope;
  for (const Node &parameter : getParameters(node)) {
    function->defaults.emplace_back();
    if (!parameter.children.empty())
      function->defaults.back() = evaluate(parameter.children[0], scope);
  }
  return {function};
}

Value Interpreter::evaluateCall(const Node &node, Scope &scope) {
  Value function = evaluate(node.children[0], scope);
  Values unnamed;
  std::vector<NamedArgument> named;
  std::set<std::string> names;
  for (const Node &argument : std::span(node.children).subspan(1)) {
    auto addNamed = [&](const std::string &name, Value value) {
      heap.spendOnText(sizeof(NamedArgument) + name.size());
      if (!names.insert(name).second)
        fail("the argument '", name, "' is given twice");
      named.push_back({name, value, argument.position});
    };
    if (argument.kind != Node::Named && argument.kind != Node::Star &&
        argument.kind != Node::StarStar) {
      unnamed.push_back(evaluate(argument, scope));
      continue;
    }
    Value value = evaluate(argument.children[0], scope);
    reach(argument);
    if (argument.kind == Node::Named) {
      addNamed(argument.text, value);
    } else if (argument.kind == Node::Star) {
      Values items = heap.getItems(value);
      unnamed.insert(unnamed.end(), items.begin(), items.end());
    } else if (auto *dict = value.getIf<Dict>()) {
      for (const auto &[key, item] : dict->entries)
        addNamed(key.toString("the name of an argument"), item);
    } else {
      value.failType("the value after **", "a dict");
    }
  }
  reach(node);
  return call(function, std::move(unnamed), std::move(named));
}

void Interpreter::bindArguments(const Function &function, Call &call,
                                Scope &scope) {
  size_t used = 0;
  bool afterStar = false;
  const Node *missing = nullptr;
  std::span<const Node> parameters = getParameters(*function.node);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Node &parameter = parameters[i];
    std::optional<Value> &variable = scope.variables[parameter.slot];
    heap.spend(call.named.size());
    if (parameter.kind == Node::StarStar) {
      auto *dict = heap.make<Dict>();
      for (const NamedArgument &argument : std::exchange(call.named, {}))
        heap.insert(*dict, heap.makeString(argument.name), argument.value);
      variable = Value{dict};
    } else if (parameter.kind == Node::Star) {
      afterStar = true;
      if (!parameter.text.empty())
        variable = heap.makeTuple(
            {call.unnamed.begin() + std::exchange(used, call.unnamed.size()),
             call.unnamed.end()});
    } else {
      size_t before = call.named.size();
      Value value = call.take(parameter.text);
      bool byName = call.named.size() < before;
      bool byPlace = !afterStar && used < call.unnamed.size();
      if (byName && byPlace)
        fail("the argument '", parameter.text, "' is given twice");
      variable = byName    ? value
                 : byPlace ? call.unnamed[used++]
                           : function.defaults[i];
      if (!variable && !missing)
        missing = &parameter;
    }
  }
  // A misspelt name explains a missing argument, so it is reported first.
  call.expect(0, used);
  if (missing)
    fail(function.name, "() needs the argument '", missing->text, "'");
}

Value Interpreter::call(const Value &callee, Values unnamed,
                        std::vector<NamedArgument> named) {
  auto *function = callee.getIf<Function>();
  if (!function)
    fail("a value of type ", callee.getType(), " cannot be called");
  Step step(*this, Node());
  Call call{*this,
            heap,
            function->name,
            function->receiver,
            std::move(unnamed),
            std::move(named)};
  if (function->native)
    return (*function->native)(call);

  const Node &node = *function->node;
  if (std::ranges::count(trace.frames, &node, &Frame::function))
    fail(function->name, "() calls itself, but there is no recursion, so that "
                         "a file always ends");
  Scope &scope = makeScope(node, function->outer);
  bindArguments(*function, call, scope);
  trace.frames.push_back({&node, node.position});
  Flow flow = execute(node.children[0], scope);
  trace.frames.pop_back();
  return flow == Flow::Return ? returned : Value();
}

Value Call::take(std::string_view key) {
  known.emplace_back(key);
  auto found = std::ranges::find(named, key, &NamedArgument::name);
  if (found == named.end())
    return {};
  Value value = found->value;
  named.erase(found);
  return value;
}

void Call::expect(size_t least, size_t most) const {
  if (!named.empty())
    failAt(named[0].position, name, "() has no parameter '", named[0].name, "'",
           suggestName(named[0].name, known));
  if (unnamed.size() < least)
    fail(name, "() needs at least ", countOf(least, "argument"), ", but got ",
         unnamed.size());
  if (unnamed.size() > most)
    fail(name, "() takes at most ", countOf(most, "unnamed argument"),
         ", but got ", unnamed.size());
}

int64_t Call::getInt(size_t index) const {
  return (*this)[index].toInt(
      joinText("argument ", index + 1, " of ", name, "()"));
}

const std::string &Call::getString(size_t index) const {
  const std::string &text = (*this)[index].toString(
      joinText("argument ", index + 1, " of ", name, "()"));
  heap.spendOnText(text.size());
  return text;
}
