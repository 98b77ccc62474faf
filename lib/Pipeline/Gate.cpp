// The checks of the gates, apart from the last gate's snapshot.

#include "Gate.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "tenon/Dialect/NN/ControlFlow.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;

static func::FuncOp findMain(ModuleOp module) {
  return module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
}

static Violation blame(Operation *op, const Twine &message) {
  return {op->getLoc(), (describeNode(op) + ": " + message).str()};
}

CheckResult tenon::captureFailure(ModuleOp module,
                                  function_ref<LogicalResult()> body) {
  CheckResult first;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &found) {
    if (found.getSeverity() != DiagnosticSeverity::Error)
      return failure();
    if (first) {
      std::string node = describeNode(found.getLocation());
      std::string message = found.str();
      if (!StringRef(message).contains(node))
        message = node + ": " + message;
      first = Violation{found.getLocation(), message};
    }
    return success();
  });
  if (failed(body()) && first)
    first = Violation{module.getLoc(), "it gave no reason"};
  return first;
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

static llvm::StringSet<> getInputSymbols(func::FuncOp main) {
  llvm::StringSet<> symbols;
  for (Type type : main.getArgumentTypes())
    if (nn::hasKnownShape(type))
      for (const nn::Extent &extent : nn::getShape(type))
        if (std::optional<StringRef> symbol = extent.getSymbol())
          symbols.insert(*symbol);
  return symbols;
}

static bool lacksShape(Type type) {
  return isa<TensorType>(type) && !nn::hasKnownShape(type);
}

static CheckResult checkResultTypes(Operation *op) {
  for (Type type : op->getResultTypes())
    if (lacksShape(type))
      return blame(op, "its result must have a known shape, but it is " +
                           nn::describeType(type));
  nn::ShapeContext inferred = nn::runShapeRule(op);
  if (!inferred.getStatus())
    return blame(op, inferred.getStatus().message());
  for (auto [wanted, found] :
       llvm::zip(inferred.getResults(), op->getResultTypes()))
    if (wanted != found)
      return blame(op, "its result must be " + nn::describeType(wanted) +
                           ", as its operands imply, but it is " +
                           nn::describeType(found));
  return {};
}

/// `defined` holds the symbols that have a value before `op`, and gains those
/// that `op` binds.
static CheckResult checkSymbols(Operation *op, llvm::StringSet<> &defined) {
  for (StringRef symbol : nn::getBoundSymbols(op))
    if (!defined.insert(symbol).second)
      return blame(op, "the extent '" + symbol +
                           "' must get its value once, but it has one "
                           "already");
  CheckResult checked;
  nn::walkUsedSymbols(op, [&](StringRef symbol) {
    if (checked && !defined.contains(symbol))
      checked = blame(op, "the extent '" + symbol +
                              "' must be an extent of an input or be bound "
                              "earlier, but it is neither");
  });
  return checked;
}

/// Checks `graph` and the bodies that it runs, which join those `reached`.
static CheckResult checkGraph(func::FuncOp graph, llvm::StringSet<> defined,
                              DenseSet<Operation *> &reached) {
  CheckResult checked;
  graph.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    checked = checkResultTypes(op);
    if (checked)
      checked = checkSymbols(op, defined);
    for (func::FuncOp body : nn::getBodies(op))
      if (checked)
        checked = reached.insert(body).second
                      ? checkGraph(body, defined, reached)
                      : blame(op, "a body must be run from one place, but @" +
                                      body.getName() + " is not");
    return checked ? WalkResult::advance() : WalkResult::interrupt();
  });
  return checked;
}

static CheckResult checkShapes(func::FuncOp main) {
  for (BlockArgument input : main.getArguments())
    if (lacksShape(input.getType()))
      return Violation{input.getLoc(),
                       joinText("input ", input.getArgNumber(),
                                " must have a known shape, but it is ",
                                nn::describeType(input.getType()))};
  DenseSet<Operation *> reached{main};
  return checkGraph(main, getInputSymbols(main), reached);
}

bool tenon::isLowerable(Operation *op) {
  return isa<nn::PlainLowering, nn::CustomOp, nn::ConstantOp, func::ReturnOp>(
             op) ||
         nn::isHostOp(op);
}

CheckResult tenon::checkLowerable(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    for (Operation &op : function.getOps())
      if (!isLowerable(&op))
        return blame(&op, "every op must have a lowering or a kernel, but '" +
                              op.getName().getStringRef() + "' has neither");
  return {};
}

//===----------------------------------------------------------------------===//
// Inputs and outputs
//===----------------------------------------------------------------------===//

/// Whether `found` says all that `kept` did. An extent that depends on data is
/// no part of the promise, since folding may settle it.
static bool keepsType(Type kept, Type found,
                      const llvm::StringSet<> &inputSymbols) {
  if (!kept || kept == found)
    return true;
  if (!isa<TensorType>(kept) || !isa<TensorType>(found) ||
      getElementTypeOrSelf(kept) != getElementTypeOrSelf(found))
    return false;
  if (!isa<RankedTensorType>(kept))
    return true;
  if (!isa<RankedTensorType>(found))
    return false;
  return llvm::equal(nn::getShape(kept), nn::getShape(found),
                     [&](const nn::Extent &before, const nn::Extent &now) {
                       bool promised = before.isValid();
                       before.walkSymbols([&](StringRef symbol) {
                         promised &= inputSymbols.contains(symbol);
                       });
                       return !promised || before == now;
                     });
}

void Gate::readPorts(Ports &foundInputs, Ports &foundOutputs) const {
  func::FuncOp main = findMain(module);
  auto text = [](Attribute name) {
    auto string = dyn_cast_or_null<StringAttr>(name);
    return string ? string.str() : "";
  };
  foundInputs.clear();
  foundOutputs.clear();
  for (auto [i, type] : llvm::enumerate(main.getArgumentTypes()))
    foundInputs.push_back(
        {text(main.getArgAttr(i, nn::nameAttrName)), type, ""});
  for (auto [i, value] :
       llvm::enumerate(main.front().getTerminator()->getOperands()))
    foundOutputs.push_back(
        {text(main.getResultAttr(i, nn::nameAttrName)),
         stage == Stage::BeforeInferShape ? Type() : value.getType(),
         describeNode(value.getLoc())});
}

CheckResult Gate::checkPorts(const Ports &kept, const Ports &found,
                             StringRef role) const {
  func::FuncOp main = findMain(module);
  llvm::StringSet<> symbols;
  for (const Port &input : inputs)
    if (input.type && nn::hasKnownShape(input.type))
      for (const nn::Extent &extent : nn::getShape(input.type))
        extent.walkSymbols([&](StringRef symbol) { symbols.insert(symbol); });

  auto complain = [&](const Ports &ports, size_t i, const Twine &message) {
    const Port &port = ports[i];
    std::string label =
        port.name.empty() ? std::to_string(i) : "'" + port.name + "'";
    if (!port.producer.empty())
      label += " of " + port.producer;
    return Violation{main.getLoc(), (role + " " + label + message).str()};
  };

  size_t i = 0;
  while (i < kept.size() && i < found.size() && kept[i].name == found[i].name)
    ++i;
  if (kept.size() != found.size()) {
    std::string counts =
        joinText(": the model must have ", countOf(kept.size(), role),
                 ", but it has ", found.size());
    return kept.size() > found.size() ? complain(kept, i, " is gone" + counts)
                                      : complain(found, i, " is new" + counts);
  }
  if (i < kept.size())
    return complain(kept, i,
                    " must keep its name and place, but '" + found[i].name +
                        "' is there");
  for (i = 0; i < kept.size(); ++i)
    if (found[i].type && !keepsType(kept[i].type, found[i].type, symbols))
      return complain(kept, i,
                      " must stay " + nn::describeType(kept[i].type) +
                          ", but it is " + nn::describeType(found[i].type));
  return {};
}

//===----------------------------------------------------------------------===//
// Gate
//===----------------------------------------------------------------------===//

static thread_local GateListener *innermostListener = nullptr;

GateListener::GateListener(ModuleOp module)
    : subject(module), outer(std::exchange(innermostListener, this)) {}

GateListener::~GateListener() { innermostListener = outer; }

GateListener *GateListener::find(ModuleOp module) {
  return innermostListener && innermostListener->subject == module
             ? innermostListener
             : nullptr;
}

CheckResult Gate::enter() {
  if (CheckResult checked = checkModule(); !checked)
    return checked;
  if (ArrayAttr kept = takeAttr<KeptPorts>(module)) {
    for (auto [list, ports] : llvm::zip_equal(kept.getAsRange<ArrayAttr>(),
                                              std::array{&inputs, &outputs}))
      for (ArrayAttr fields : list.getAsRange<ArrayAttr>()) {
        auto type = dyn_cast<TypeAttr>(fields.getValue().back());
        ports->push_back({cast<StringAttr>(fields[0]).str(),
                          type ? type.getValue() : Type(), ""});
      }
    if (CheckResult checked = checkSignature(); !checked)
      return checked;
  }
  readPorts(inputs, outputs);
  return {};
}

void Gate::prepareForPasses() {
  if (stage == Stage::AfterStreamAssignment)
    snapshot.emplace(module);
}

CheckResult Gate::check() const {
  CheckResult checked = checkModule();
  return checked && !snapshot ? checkSignature() : checked;
}

CheckResult Gate::checkModule() const {
  if (CheckResult valid =
          captureFailure(module, [&] { return verify(module); });
      !valid)
    return Violation{valid.failure().loc,
                     valid.message() + " (the IR is not valid)"};
  func::FuncOp main = findMain(module);
  if (!main || !main.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(main.front().back()))
    return Violation{ModuleOp(module).getLoc(),
                     "the model must be a function '@main' of one block, but "
                     "the module has none"};
  if (snapshot)
    return snapshot->compare(module);
  if (stage != Stage::BeforeInferShape && stage != Stage::AfterStreamAssignment)
    return checkShapes(main);
  return {};
}

CheckResult Gate::checkSignature() const {
  Ports foundInputs, foundOutputs;
  readPorts(foundInputs, foundOutputs);
  if (CheckResult kept = checkPorts(inputs, foundInputs, "input"); !kept)
    return kept;
  return checkPorts(outputs, foundOutputs, "output");
}

void Gate::leave() {
  if (stage == Stage::AfterStreamAssignment)
    return;
  Builder builder(module);
  auto write = [&](const Ports &ports) -> Attribute {
    SmallVector<Attribute> entries;
    for (const Port &port : ports) {
      SmallVector<Attribute, 2> fields{builder.getStringAttr(port.name)};
      if (port.type)
        fields.push_back(TypeAttr::get(port.type));
      entries.push_back(builder.getArrayAttr(fields));
    }
    return builder.getArrayAttr(entries);
  };
  KeptPorts(module.getContext())
      .setAttr(module, builder.getArrayAttr({write(inputs), write(outputs)}));
}
