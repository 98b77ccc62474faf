// Gives each input dimension a symbol of its own, imports the graph, and then
// joins those that every run needs to be equal. Fusions, and the sharing of
// kernels and of memory, all rest on extents that are provably equal.

#include "DimensionNames.h"

#include "StatePairs.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/NN/Substitution.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using nn::Extent;

static std::vector<Dimension *> getNamedDimensions(SourceGraph &graph) {
  std::vector<Dimension *> named;
  for (DeclaredTensor &input : graph.inputs)
    if (input.shape)
      for (Dimension &dimension : *input.shape)
        if (!dimension.size && !dimension.name.empty())
          named.push_back(&dimension);
  return named;
}

/// Numbers each repeat of a name. Returns whether there was one.
static bool separate(ArrayRef<Dimension *> dimensions) {
  llvm::StringSet<> taken;
  for (Dimension *dimension : dimensions)
    taken.insert(dimension->name);
  if (taken.size() == dimensions.size())
    return false;
  llvm::StringMap<int32_t> counts;
  for (Dimension *dimension : dimensions) {
    std::string label = dimension->name;
    if (int32_t &count = counts[label]; count++)
      while (
          !taken.insert(dimension->name = nn::joinSymbol(label, count)).second)
        ++count;
  }
  return true;
}

namespace {
/// What the ops that always run require of the dimensions that share a name.
class Equalities {
public:
  explicit Equalities(ModuleOp module);

  /// Gives one name to the dimensions that must equal each other. Returns
  /// whether any has changed.
  bool rename(ArrayRef<Dimension *> dimensions) const;
  /// Replaces each dimension that must equal a broadcast of others, and checks
  /// that on entry.
  LogicalResult enforce();

private:
  struct Fact {
    Extent value;
    /// The op's condition, in terms of the symbols that were left by then.
    nn::Condition condition;
    Location loc;
  };

  bool learn(const Extent &extent, const Extent &value,
             const nn::Condition &condition, Location loc);

  func::FuncOp main;
  llvm::StringSet<> inputSymbols;
  /// By symbol. No value mentions a symbol that has a fact.
  llvm::MapVector<StringRef, Fact> facts;
  /// The symbols that have been in a value.
  llvm::StringSet<> mentioned;
  nn::Substitution substitution;
};
} // namespace

Equalities::Equalities(ModuleOp module)
    : main(module.lookupSymbol<func::FuncOp>(nn::mainFunctionName)) {
  for (Value input : main.getArguments())
    for (const Extent &extent : nn::getShape(input))
      extent.walkSymbols([&](StringRef name) { inputSymbols.insert(name); });

  auto getNumber = [](const Extent &extent) {
    return nn::splitSymbol(extent.getSymbol().value_or("")).second;
  };
  for (Operation &op : main.getOps()) {
    nn::ShapeContext shapes = nn::runShapeRule(&op);
    nn::takeRequirement(&op, shapes);
    for (nn::Condition condition : shapes.getConditions()) {
      if (condition.kind != nn::Condition::Kind::Equal)
        continue;
      Extent lhs = condition.lhs = substitution.apply(condition.lhs),
             rhs = condition.rhs = substitution.apply(condition.rhs);
      if (getNumber(lhs) < getNumber(rhs))
        std::swap(lhs, rhs);
      if (!learn(lhs, rhs, condition, op.getLoc()))
        learn(rhs, lhs, condition, op.getLoc());
    }
  }
}

/// Notes that `extent` is `value`, if it is an input's symbol, and `value` is
/// another of that name or a broadcast of such.
bool Equalities::learn(const Extent &extent, const Extent &value,
                       const nn::Condition &condition, Location loc) {
  auto symbol = inputSymbols.find(extent.getSymbol().value_or(""));
  auto isNamesake = [&](const Extent &other) {
    StringRef name = other.getSymbol().value_or("");
    return other != extent && inputSymbols.contains(name) &&
           nn::splitSymbol(name).first ==
               nn::splitSymbol(symbol->getKey()).first;
  };
  const Extent::Atom *atom = value.getAtom();
  if (symbol == inputSymbols.end() || !atom ||
      !(atom->kind == Extent::Atom::Kind::Broadcast
            ? llvm::all_of(atom->operands, isNamesake)
            : isNamesake(value)))
    return false;

  facts.insert({symbol->getKey(), {value, condition, loc}});
  value.walkSymbols([&](StringRef name) { mentioned.insert(name); });
  if (!mentioned.contains(symbol->getKey())) {
    substitution.add(extent, value);
    return true;
  }
  nn::Substitution latest;
  latest.add(extent, value);
  substitution = {};
  for (auto &[name, fact] : facts)
    substitution.add(Extent::symbol(name),
                     fact.value = latest.apply(fact.value));
  return true;
}

bool Equalities::rename(ArrayRef<Dimension *> dimensions) const {
  bool isChanged = false;
  for (Dimension *dimension : dimensions)
    if (const auto *found = facts.find(dimension->name); found != facts.end())
      if (std::optional<StringRef> name = found->second.value.getSymbol()) {
        dimension->name = *name;
        isChanged = true;
      }
  return isChanged;
}

LogicalResult Equalities::enforce() {
  if (facts.empty())
    return success();
  SmallVector<Type> declared(main.getArgumentTypes());
  substitution.apply(main->getParentOp());

  auto builder = OpBuilder::atBlockBegin(&main.front());
  for (const auto &[value, condition, loc] : llvm::make_second_range(facts)) {
    nn::GraphBuilder graph(builder, loc);
    if (failed(graph.require(
            graph.create<nn::EqualOp>(graph.extents(condition.lhs),
                                      graph.extents(condition.rhs)),
            condition.message)))
      return failure();
  }
  for (auto [input, type] : llvm::zip_equal(main.getArguments(), declared)) {
    if (input.getType() == type)
      continue;
    nn::Shape shape = nn::getShape(input);
    auto uses = llvm::to_vector(llvm::make_pointer_range(input.getUses()));
    input.setType(type);
    Value same =
        nn::GraphBuilder(builder, input.getLoc()).reshape(input, shape);
    if (!same)
      return failure();
    for (OpOperand *use : uses)
      use->set(same);
  }
  main.setType(builder.getFunctionType(declared, main.getResultTypes()));
  return success();
}

/// Null, with no diagnostics, if the graph cannot be imported this way.
static OwningOpRef<ModuleOp> importSeparated(MLIRContext &context,
                                             SourceGraph &graph,
                                             ArrayRef<Dimension *> dimensions,
                                             ImportRequest request) {
  std::vector<UnsupportedOp> unsupported;
  if (request.unsupportedOps)
    request.unsupportedOps = &unsupported;
  std::vector<Diagnostic> held;
  OwningOpRef<ModuleOp> module;
  {
    ScopedDiagnosticHandler hold(&context, [&](Diagnostic &diagnostic) {
      held.push_back(std::move(diagnostic));
    });
    // Parsers build better graphs from equal symbols, as a loop whose carried
    // values keep their shape.
    module = importGraph(context, graph, request);
    if (module && Equalities(*module).rename(dimensions)) {
      held.clear();
      module = importGraph(context, graph, request);
    }
    if (!module || failed(Equalities(*module).enforce()))
      return {};
  }
  for (Diagnostic &diagnostic : held)
    context.getDiagEngine().emit(std::move(diagnostic));
  return module;
}

OwningOpRef<ModuleOp>
tenon::importWithNamesAsHints(MLIRContext &context, const SourceGraph &graph,
                              const ImportRequest &request) {
  SourceGraph separated = graph;
  std::vector<Dimension *> dimensions = getNamedDimensions(separated);
  // An edit may be made only once. A state's first shape rests on the names.
  if (!request.editGraph && !asksForStates(request) && separate(dimensions))
    if (auto module = importSeparated(context, separated, dimensions, request))
      return module;
  // A parser or a shape rule may need to know that two extents are equal.
  return importGraph(context, graph, request);
}
