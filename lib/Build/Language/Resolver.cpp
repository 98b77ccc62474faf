// Binds names to variables before a file runs, so that a misspelt name is found
// even in code that never runs.

#include "Syntax.h"
#include "tenon/Support/Suggest.h"

#include <deque>
#include <span>
#include <utility>

using namespace tenon;
using namespace tenon::starlark;

std::string starlark::suggestName(std::string_view word,
                                  const std::vector<std::string> &names) {
  return word.size() > 100 ? "" : suggest(word, names);
}

namespace {
class Resolver {
public:
  explicit Resolver(const Slots &predeclared) : scopes{predeclared} {}

  Slots run(Node &file) {
    Slots &globals = scopes.emplace_back();
    declareAssigned(file);
    Slots own = globals;
    for (Node &statement : file.children)
      if (statement.kind == Node::Load)
        declareLoaded(statement);
    for (Node &statement : file.children)
      statement.kind == Node::Load ? visitChildren(statement)
                                   : visit(statement);
    file.slotCount = globals.size();
    return own;
  }

private:
  size_t declare(const std::string &name) {
    return scopes.back().try_emplace(name, scopes.back().size()).first->second;
  }

  void declareTarget(const Node &target) {
    if (target.kind == Node::Name)
      declare(target.text);
    else if (target.kind != Node::Index)
      for (const Node &part : target.children)
        declareTarget(part);
  }

  /// A name that a block assigns anywhere is the block's own everywhere.
  void declareAssigned(const Node &node) {
    if (node.kind == Node::Assign || node.kind == Node::Update ||
        node.kind == Node::For)
      declareTarget(node.children.front());
    if (node.kind == Node::Block || node.kind == Node::If ||
        node.kind == Node::For)
      for (const Node &child : node.children)
        declareAssigned(child);
  }

  void declareLoaded(const Node &load) {
    for (const Node &entry : load.children) {
      const Node &local = entry.children.front();
      if (entry.text.starts_with('_'))
        failAt(entry.position, "'", entry.text,
               "' cannot be loaded: a name that starts with _ is private");
      if (scopes.back().contains(local.text))
        failAt(local.position, "'", local.text,
               "' is loaded here, and also defined elsewhere in this file");
      declare(local.text);
    }
  }

  void visitChildren(Node &node) {
    for (Node &child : node.children)
      visit(child);
  }

  void visit(Node &node) {
    switch (node.kind) {
    case Node::Name:
      return bind(node);
    case Node::Function:
      return visitFunction(node);
    case Node::ListLoop:
    case Node::DictLoop:
      return visitComprehension(node);
    case Node::For:
      ++loops;
      visitChildren(node);
      --loops;
      return;
    case Node::Load:
      failAt(node.position, "load must be at the top level of a file");
    case Node::Return:
      if (!functions)
        failAt(node.position, "'return' must be within a function");
      break;
    case Node::Break:
    case Node::Continue:
      if (!loops)
        failAt(node.position, "'", node.text, "' must be within a loop");
      break;
    default:
      break;
    }
    visitChildren(node);
  }

  void bind(Node &name) {
    for (name.hops = 0; name.hops < scopes.size(); ++name.hops) {
      const Slots &scope = scopes[scopes.size() - 1 - name.hops];
      if (auto found = scope.find(name.text); found != scope.end()) {
        name.slot = found->second;
        return;
      }
    }
    Slots visible;
    for (const Slots &scope : scopes)
      visible.insert(scope.begin(), scope.end());
    failAt(name.position, "unknown name '", name.text, "'",
           suggestName(name.text, keysOf(visible)));
  }

  void leaveScope(Node &owner) {
    owner.slotCount = scopes.back().size();
    scopes.pop_back();
  }

  void visitFunction(Node &function) {
    std::span<Node> parameters = std::span(function.children).subspan(1);
    for (Node &parameter : parameters)
      visitChildren(parameter);
    scopes.emplace_back();
    for (Node &parameter : parameters)
      parameter.slot = declare(parameter.text);
    declareAssigned(function.children.front());
    int outerLoops = std::exchange(loops, 0);
    ++functions;
    visit(function.children.front());
    --functions;
    loops = outerLoops;
    leaveScope(function);
  }

  void visitComprehension(Node &node) {
    // The first sequence alone belongs to the scope outside.
    Node &first = node.children[1];
    visit(first.children[1]);
    scopes.emplace_back();
    for (const Node &clause : node.children)
      if (clause.kind == Node::ForClause)
        declareTarget(clause.children.front());
    for (Node &child : node.children)
      visit(&child == &first ? first.children.front() : child);
    leaveScope(node);
  }

  std::deque<Slots> scopes;
  int loops = 0, functions = 0;
};
} // namespace

Slots starlark::resolve(Node &file, const Slots &predeclared) {
  return Resolver(predeclared).run(file);
}
