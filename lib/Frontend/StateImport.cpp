// Imports a graph that has state.
//
// A first import gives each dynamic extent of a state a symbol of its own, to
// learn what the graph needs of it. It may have to be a number, such as the
// size of a head, or an extent of an input, such as the batch. Any other starts
// at 0. The axis along which a state grows is moved to the front, so that new
// rows go after the old ones in memory.

#include "StatePairs.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "tenon/Dialect/NN/Parts.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Dialect/NN/Substitution.h"
#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/StateLimits.h"
#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using nn::Extent;
using nn::Shape;

namespace {
/// Where a state is in `@main`.
struct Ports {
  const SourceState *state;
  BlockArgument old;
  OpOperand *next;

  InFlightDiagnostic error() const {
    return emitError(old.getLoc()) << "state '" << state->input << "': ";
  }
};
} // namespace

static func::FuncOp getMain(ModuleOp module) {
  return module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
}

static StringRef getName(func::FuncOp main, BlockArgument input) {
  return main.getArgAttrOfType<StringAttr>(input.getArgNumber(),
                                           nn::nameAttrName);
}

static FailureOr<SmallVector<Ports>> findPorts(const SourceGraph &graph,
                                               func::FuncOp main) {
  llvm::StringMap<BlockArgument> inputs;
  for (BlockArgument input : main.getArguments())
    inputs[getName(main, input)] = input;
  llvm::StringMap<SmallVector<OpOperand *, 1>> outputs;
  for (OpOperand &output : main.front().back().getOpOperands())
    outputs[main.getResultAttrOfType<StringAttr>(output.getOperandNumber(),
                                                 nn::nameAttrName)]
        .push_back(&output);
  SmallVector<Ports> all;
  for (const SourceState &state : llvm::reverse(graph.states)) {
    Ports ports{&state, inputs.lookup(state.input),
                outputs[state.output].pop_back_val()};
    // A cut graph has only the inputs that it reads.
    if (!ports.old)
      return emitError(getTensorLoc(main.getContext(), state.input))
             << "state '" << state.input << "': no node reads it";
    auto old = cast<ShapedType>(ports.old.getType());
    auto next = cast<ShapedType>(ports.next->get().getType());
    if (main.getResultAttr(ports.next->getOperandNumber(), nn::partAttrName) ||
        outputs.contains((state.output + ":rank").str()) || !next.hasRank() ||
        next.getRank() != old.getRank() ||
        next.getElementType() != old.getElementType())
      return ports.error() << "it is " << nn::describeType(old)
                           << ", but its next value '" << state.output
                           << "' is " << nn::describeType(next);
    if (old.getRank() > mostStateAxes)
      return ports.error() << "it has " << old.getRank()
                           << " axes, but a state may have " << mostStateAxes;
    all.push_back(ports);
  }
  std::ranges::reverse(all);
  return all;
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

/// The alternatives of a broadcast, or `extent` itself.
static ArrayRef<Extent> getAlternatives(const Extent &extent) {
  const Extent::Atom *atom = extent.getAtom();
  if (atom && atom->kind == Extent::AtomKind::Broadcast)
    return atom->operands;
  return extent;
}

/// Whether an extent is only passed on, and is not the result of arithmetic.
static bool isPassedOn(const Extent &extent) {
  return llvm::all_of(getAlternatives(extent), [](const Extent &one) {
    return one.isStatic() || one.getSymbol();
  });
}

static void setShape(ImportRequest &request, StringRef input,
                     ArrayRef<Extent> shape) {
  std::erase_if(request.inputShapes,
                [&](const InputShape &given) { return given.name == input; });
  InputShape &stated = request.inputShapes.emplace_back(input.str());
  for (const Extent &extent : shape)
    stated.dimensions.push_back(
        {extent.getStatic(), extent.getSymbol().value_or("").str()});
}

namespace {
class ShapeSolver {
public:
  /// Gives each dynamic extent of a state its own symbol in `request`.
  ShapeSolver(const SourceGraph &graph, ImportRequest &request);

  /// Replaces those symbols in `request`, given the graph that has them.
  void solve(ModuleOp module, ArrayRef<Ports> states);
  bool isNeeded() const { return !labels.empty(); }

private:
  void readInputs(func::FuncOp main);
  void readCondition(const nn::Condition &condition);
  std::optional<Extent> findStart(StringRef symbol, const Extent &next);

  const SourceGraph &graph;
  ImportRequest &request;
  /// The name that the model gives the extent behind each symbol.
  llvm::StringMap<std::string> labels;
  /// The extents of the other inputs, by their symbols and by the model's
  /// names.
  llvm::StringMap<Extent> given;
  /// Symbols that must be equal or broadcast, and what some of them must match.
  llvm::EquivalenceClasses<StringRef> alike;
  llvm::StringMap<Extent> matches;
  llvm::StringMap<int64_t> least;
};
} // namespace

ShapeSolver::ShapeSolver(const SourceGraph &graph, ImportRequest &request)
    : graph(graph), request(request) {
  for (const SourceState &state : graph.states) {
    auto stated =
        std::ranges::find(request.inputShapes, state.input, &InputShape::name);
    std::optional<std::vector<Dimension>> dimensions =
        stated != request.inputShapes.end()
            ? stated->dimensions
            : std::ranges::find(graph.inputs, state.input,
                                &DeclaredTensor::name)
                  ->shape;
    if (!dimensions)
      continue;
    Shape shape;
    for (auto [axis, dimension] : llvm::enumerate(*dimensions)) {
      // A stored graph relies on the equalities that its symbols state.
      bool isStored = graph.format == "tenon" && !dimension.name.empty();
      std::string symbol =
          isStored ? dimension.name : joinText(state.input.str(), "_dim", axis);
      shape.push_back(dimension.size ? *dimension.size
                                     : Extent::symbol(symbol));
      if (!dimension.size)
        alike.insert(
            labels.try_emplace(symbol, nn::splitSymbol(dimension.name).first)
                .first->getKey());
    }
    setShape(request, state.input, shape);
  }
}

void ShapeSolver::readInputs(func::FuncOp main) {
  for (BlockArgument input : main.getArguments()) {
    StringRef name = getName(main, input);
    auto declared =
        std::ranges::find(graph.inputs, name, &DeclaredTensor::name);
    if (declared == graph.inputs.end() || !declared->isPlain() ||
        std::ranges::count(graph.states, name, &SourceState::input))
      continue;
    Shape shape = nn::getShape(input);
    // The next import has to name them as this one did.
    setShape(request, name, shape);
    for (auto [axis, extent] : llvm::enumerate(shape)) {
      if (std::optional<StringRef> symbol = extent.getSymbol())
        given.try_emplace(*symbol, extent);
      if (declared->shape && !(*declared->shape)[axis].name.empty())
        given.try_emplace((*declared->shape)[axis].name, extent);
    }
  }
}

void ShapeSolver::readCondition(const nn::Condition &condition) {
  using Kind = nn::Condition::Kind;
  auto findSymbol = [&](const Extent &extent) {
    auto found = labels.find(extent.getSymbol().value_or(""));
    return found == labels.end() || given.contains(found->getKey())
               ? StringRef()
               : found->getKey();
  };
  if (condition.kind == Kind::AtMost) {
    if (StringRef symbol = findSymbol(condition.rhs);
        !symbol.empty() && condition.lhs.isStatic())
      least[symbol] = std::max(least[symbol], condition.lhs.getConstantTerm());
    return;
  }
  for (auto [own, other] : {std::pair(&condition.lhs, &condition.rhs),
                            std::pair(&condition.rhs, &condition.lhs)})
    for (const Extent &left : getAlternatives(*own))
      for (const Extent &right : getAlternatives(*other)) {
        StringRef symbol = findSymbol(left), partner = findSymbol(right);
        if (symbol.empty())
          continue;
        if (!partner.empty())
          alike.unionSets(symbol, partner);
        else if (right.isStatic() ||
                 given.contains(right.getSymbol().value_or("")))
          matches.try_emplace(symbol, right);
      }
}

/// Nothing for an extent that starts at 0. `next` is what a run makes of it.
std::optional<Extent> ShapeSolver::findStart(StringRef symbol,
                                             const Extent &next) {
  if (given.contains(symbol))
    return given[symbol];
  if (!isPassedOn(next))
    return std::nullopt;
  for (StringRef member : alike.members(symbol))
    if (matches.contains(member))
      return matches[member];
  if (given.contains(labels[symbol]))
    return given[labels[symbol]];
  // As for the cache of a sliding window, which a run needs whole.
  if (least.lookup(symbol) > 0)
    return least[symbol];
  return std::nullopt;
}

void ShapeSolver::solve(ModuleOp module, ArrayRef<Ports> states) {
  readInputs(getMain(module));
  module.walk([&](Operation *op) {
    nn::ShapeContext shapes = nn::runShapeRule(op);
    nn::takeRequirement(op, shapes);
    for (const nn::Condition &condition : shapes.getConditions())
      readCondition(condition);
  });

  // Free extents of one name keep it, if they then stay equal in every run.
  nn::Substitution named;
  SmallVector<std::pair<Extent, Extent>> free;
  for (const Ports &ports : states)
    for (auto [old, next] :
         llvm::zip(nn::getShape(ports.old), nn::getShape(ports.next->get()))) {
      StringRef symbol = old.getSymbol().value_or("");
      if (symbol.empty())
        continue;
      if (std::optional<Extent> start = findStart(symbol, next)) {
        named.add(old, *start);
      } else if (StringRef label = labels[symbol];
                 !label.empty() && !given.contains(label)) {
        named.add(old, Extent::symbol(label));
        free.emplace_back(old, next);
      }
    }
  nn::Substitution solution;
  for (const auto &[old, next] : free)
    if (llvm::any_of(free, [&](const std::pair<Extent, Extent> &other) {
          return named.apply(other.first) == named.apply(old) &&
                 named.apply(other.second) != named.apply(next);
        }))
      solution.add(old, old);
  for (const Ports &ports : states) {
    Shape shape = nn::getShape(ports.old);
    for (Extent &extent : shape)
      if (!extent.isStatic()) {
        solution.add(extent, named.apply(extent));
        extent = solution.apply(extent);
      }
    setShape(request, ports.state->input, shape);
  }
}

//===----------------------------------------------------------------------===//
// The form in `@main`
//===----------------------------------------------------------------------===//

/// Null for zeros.
static FailureOr<DenseElementsAttr> readInitial(const Ports &ports) {
  if (!ports.state->readInitial)
    return DenseElementsAttr();
  Result<ElementsAttr> value = ports.state->readInitial();
  if (!value)
    return ports.error() << value.message();
  auto type = cast<ShapedType>(ports.old.getType());
  if (value->getElementType() != type.getElementType() ||
      (value->getType() != type && value->getNumElements() != 1))
    return ports.error() << "it is " << nn::describeType(type)
                         << ", but its first value is "
                         << nn::describeType(value->getType());
  // A resource would be freed, as no op mentions it.
  auto dense = dyn_cast<DenseElementsAttr>(*value);
  ArrayRef<char> bytes = nn::getBytes(*value);
  if (llvm::all_of(bytes, std::logical_not()))
    return DenseElementsAttr();
  if (!dense && type.getElementType().isInteger(1))
    dense = DenseElementsAttr::get(
        type, SmallVector<bool>(bytes.begin(), bytes.end()));
  else if (!dense)
    dense = DenseElementsAttr::getFromRawBuffer(type, bytes);
  return dense.isSplat() ? dense.resizeSplat(type.clone(ArrayRef<int64_t>()))
                         : dense;
}

/// Makes a run check that it keeps the extents which may not change. Gives the
/// axis along which the state grows, or -1.
static FailureOr<int64_t> fixExtents(nn::GraphBuilder &graph,
                                     const Ports &ports,
                                     const llvm::StringSet<> &inputSymbols) {
  int64_t lengthAxis = -1;
  for (auto [axis, old, next] : llvm::enumerate(
           nn::getShape(ports.old), nn::getShape(ports.next->get()))) {
    if (old.getSymbol() && !inputSymbols.contains(*old.getSymbol())) {
      if (lengthAxis < 0 && !isPassedOn(next))
        lengthAxis = static_cast<int64_t>(axis);
      continue;
    }
    if (old.isStatic() && next.isStatic() && old != next)
      return ports.error() << "it is " << nn::describeType(ports.old.getType())
                           << ", but its next value '" << ports.state->output
                           << "' is "
                           << nn::describeType(ports.next->get().getType());
    if (failed(graph.require(
            graph.create<nn::EqualOp>(graph.extents(old), graph.extents(next)),
            "axis " + Twine(axis) +
                " of a state has an extent of {0}, but its next value has "
                "{1}")))
      return failure();
  }
  return lengthAxis;
}

/// Stores a state with `axis` first. An update that concatenates along that
/// axis is done in the stored form, where planning can do it in place.
static LogicalResult moveAxisFirst(const Ports &ports, int64_t axis) {
  BlockArgument old = ports.old;
  Shape shape = nn::getShape(old);
  auto toStored = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  std::rotate(toStored.begin(), &toStored[axis], &toStored[axis] + 1);
  SmallVector<int64_t> toSource = invertPermutationVector(toStored);

  auto uses = llvm::to_vector(llvm::make_pointer_range(old.getUses()));
  applyPermutationToVector(shape, toStored);
  old.setType(nn::getTensorType(shape, getElementTypeOrSelf(old)));
  auto builder = OpBuilder::atBlockBegin(old.getOwner());
  Value source =
      nn::GraphBuilder(builder, old.getLoc()).transpose(old, toSource);
  if (!source)
    return failure();
  for (OpOperand *use : uses)
    use->set(source);

  Value next = ports.next->get();
  auto concat = next.getDefiningOp<nn::ConcatOp>();
  builder.setInsertionPoint(concat ? concat : ports.next->getOwner());
  nn::GraphBuilder graph(builder, next.getLoc());
  if (!concat || concat.getAxisAttr().getInt() != axis) {
    Value stored = graph.transpose(next, toStored);
    ports.next->set(stored ? stored : next);
    return success(stored != nullptr);
  }
  auto store = [&](Value part) -> Value {
    auto slice = part.getDefiningOp<nn::SliceOp>();
    if (!slice || slice.getInput() != source)
      return part == source ? old : graph.transpose(part, toStored);
    return graph.create<nn::SliceOp>(
        old, applyPermutation(slice.getStarts().getValues(), toStored),
        applyPermutation(slice.getSizes().getValues(), toStored),
        applyPermutation(slice.getSteps(), toStored));
  };
  Value stored =
      graph.rebuild(concat, llvm::map_to_vector(concat->getOperands(), store),
                    [](nn::ConcatOp copy) { copy.setAxis(0); });
  Value whole = graph.transpose(stored, toSource);
  whole = graph.reshape(whole, nn::getShape(next));
  if (!whole)
    return failure();
  next.replaceAllUsesWith(whole);
  ports.next->set(stored);
  return success();
}

static void updateType(func::FuncOp main) {
  main.setType(FunctionType::get(main.getContext(),
                                 main.front().getArgumentTypes(),
                                 main.front().back().getOperandTypes()));
}

/// Reorders arguments or results to `order`, by their attributes.
static SmallVector<DictionaryAttr> reorder(ArrayAttr ports,
                                           ArrayRef<int64_t> order) {
  return applyPermutation(llvm::to_vector(ports.getAsRange<DictionaryAttr>()),
                          order);
}

static SmallVector<int64_t> getOrder(ArrayAttr ports) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(ports)));
  std::ranges::stable_partition(order, [&](int64_t i) {
    return !cast<DictionaryAttr>(ports[i]).contains(nn::stateAttrName);
  });
  return order;
}

/// Gives the arguments and the results the orders of two permutations.
static void permutePorts(func::FuncOp main, ArrayRef<int64_t> inputs,
                         ArrayRef<int64_t> outputs) {
  Block &body = main.front();
  for (int64_t i : inputs) {
    BlockArgument old = body.getArgument(i);
    old.replaceAllUsesWith(body.addArgument(old.getType(), old.getLoc()));
  }
  body.eraseArguments(0, inputs.size());
  body.back().setOperands(
      applyPermutation(llvm::to_vector(body.back().getOperands()), outputs));
  updateType(main);
  main.setAllArgAttrs(reorder(main.getArgAttrsAttr(), inputs));
  main.setAllResultAttrs(reorder(main.getResAttrsAttr(), outputs));
}

void tenon::moveStatesLast(func::FuncOp main) {
  if (main.getArgAttrsAttr() && main.getResAttrsAttr())
    permutePorts(main, getOrder(main.getArgAttrsAttr()),
                 getOrder(main.getResAttrsAttr()));
}

static LogicalResult markStates(func::FuncOp main, ArrayRef<Ports> states) {
  llvm::StringSet<> inputSymbols;
  for (BlockArgument input : main.getArguments())
    if (!std::ranges::count(states, input, &Ports::old))
      for (const Extent &extent : nn::getShape(input))
        inputSymbols.insert(extent.getSymbol().value_or(""));
  OpBuilder builder(&main.front().back());
  for (const Ports &ports : states) {
    nn::GraphBuilder graph(builder, ports.next->get().getLoc());
    FailureOr<DenseElementsAttr> initial = readInitial(ports);
    FailureOr<int64_t> axis = fixExtents(graph, ports, inputSymbols);
    if (failed(initial) || failed(axis) ||
        (*axis > 0 && failed(moveAxisFirst(ports, *axis))))
      return failure();
    IntegerAttr mark = builder.getI64IntegerAttr(*axis);
    main.setArgAttr(ports.old.getArgNumber(), nn::stateAttrName, mark);
    main.setResultAttr(ports.next->getOperandNumber(), nn::stateAttrName, mark);
    if (*initial)
      main.setArgAttr(ports.old.getArgNumber(), nn::initialAttrName, *initial);
  }
  // The results are in the order of `states`, and the arguments may not be.
  SmallVector<int64_t> inputs = getOrder(main.getArgAttrsAttr());
  for (auto [place, ports] :
       llvm::zip(MutableArrayRef(inputs).take_back(states.size()), states))
    place = ports.old.getArgNumber();
  permutePorts(main, inputs, getOrder(main.getResAttrsAttr()));
  return success();
}

/// Lets every run start from the first value of each state.
static LogicalResult dropStates(func::FuncOp main, ArrayRef<Ports> states) {
  llvm::BitVector inputs(main.getNumArguments()), outputs(main.getNumResults());
  auto builder = OpBuilder::atBlockBegin(&main.front());
  for (Ports ports : states) {
    FailureOr<DenseElementsAttr> initial = readInitial(ports);
    if (failed(initial))
      return failure();
    nn::GraphBuilder graph(builder, ports.old.getLoc());
    Value first = graph.create<nn::BroadcastOp>(
        *initial ? graph.constant(*initial)
                 : graph.scalar(0, getElementTypeOrSelf(ports.old)),
        nn::getShape(ports.old));
    if (!first)
      return failure();
    ports.old.replaceAllUsesWith(first);
    inputs.set(ports.old.getArgNumber());
    outputs.set(ports.next->getOperandNumber());
  }
  main.front().back().eraseOperands(outputs);
  return success(succeeded(main.eraseArguments(inputs)) &&
                 succeeded(main.eraseResults(outputs)));
}

OwningOpRef<ModuleOp> tenon::importStates(const SourceGraph &graph,
                                          const ImportRequest &request,
                                          PlainImport import) {
  ImportRequest shaped = request;
  ShapeSolver solver(graph, shaped);
  OwningOpRef<ModuleOp> module;
  auto importPorts = [&]() -> FailureOr<SmallVector<Ports>> {
    module = import(shaped);
    if (!module)
      return failure();
    return findPorts(graph, getMain(*module));
  };
  FailureOr<SmallVector<Ports>> states = importPorts();
  if (succeeded(states) && solver.isNeeded()) {
    solver.solve(*module, *states);
    // The first import has given the warnings.
    ScopedDiagnosticHandler silence(module->getContext(), [](Diagnostic &said) {
      return failure(said.getSeverity() == DiagnosticSeverity::Error);
    });
    states = importPorts();
  }
  if (failed(states) || failed((request.dropsStates ? dropStates : markStates)(
                            getMain(*module), *states)))
    return {};
  return module;
}
