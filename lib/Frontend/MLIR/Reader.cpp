// Finds the model in a module. One that is in nn already is taken as a stored
// graph, and any other is imported node by node.

#include "Reader.h"

#include "Source.h"
#include "Tenon/Reimport.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"
#include "tenon/Transforms/Linalg/Passes.h"

using namespace tenon;
using namespace tenon::mlir_frontend;

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

std::string Source::getNodeName(Operation *op) const {
  if (op->getNumResults() != 0 && names.contains(op->getResult(0)))
    return "%" + StringRef(getName(op->getResult(0))).split('#').first.str();
  if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
    return joinText("line ", place.getLine());
  return op->getName().getStringRef().str();
}

static std::string getPortName(DictionaryAttr port, std::string fallback) {
  for (StringRef key :
       {nn::nameAttrName, StringLiteral("ml_program.identifier")})
    if (auto name = port ? port.getAs<StringAttr>(key) : nullptr;
        name && !name.empty())
      return name.str();
  return fallback;
}

std::string Source::getInputName(BlockArgument input) const {
  return getPortName(
      function_interface_impl::getArgAttrDict(entry, input.getArgNumber()),
      getName(input));
}

std::string Source::getOutputName(unsigned number) const {
  return getPortName(function_interface_impl::getResultAttrDict(entry, number),
                     joinText("output_", number));
}

//===----------------------------------------------------------------------===//
// The entry function
//===----------------------------------------------------------------------===//

static Result<func::FuncOp> findEntry(ModuleOp module) {
  DenseSet<StringRef> callees;
  module.walk([&](func::CallOp call) { callees.insert(call.getCallee()); });
  SmallVector<func::FuncOp> candidates;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == nn::mainFunctionName)
      return function;
    if (function.isPublic() && !callees.contains(function.getName()))
      candidates.push_back(function);
  }
  if (candidates.size() == 1)
    return candidates.front();
  if (candidates.empty())
    return Failure(
        "the module has no public func.func that could be the model");
  auto names = llvm::map_to_vector(
      candidates, [](func::FuncOp function) { return function.getName(); });
  return Failure("the model could be any of @", llvm::join(names, ", @"),
                 "; name one @main");
}

//===----------------------------------------------------------------------===//
// Modules in nn
//===----------------------------------------------------------------------===//

static bool usesOwnDialects(ModuleOp module) {
  WalkResult search = module.walk([](Operation *op) {
    return WalkResult(
        success(!llvm::is_contained({"nn", "qnn", "ml", "loops", "plan"},
                                    op->getName().getDialectNamespace())));
  });
  return search.wasInterrupted();
}

/// Names the inputs, the outputs and the dynamic extents, where the file does
/// not.
static LogicalResult completeSignature(Source &source) {
  func::FuncOp main = source.entry;
  main.getContext()->loadDialect<tensor::TensorDialect>();
  auto builder = OpBuilder::atBlockBegin(&main.front());
  main.setName(nn::mainFunctionName);
  for (BlockArgument input : main.getArguments()) {
    std::string name = source.getInputName(input);
    main.setArgAttr(input.getArgNumber(), nn::nameAttrName,
                    builder.getStringAttr(name));
    input.setLoc(getTensorLoc(main.getContext(), name));
    auto type = dyn_cast<RankedTensorType>(input.getType());
    if (!type || !nn::isTensor(type))
      return emitError(input.getLoc())
             << "input '" << name << "': it must be a ranked tensor of a "
             << "supported type, but is " << input.getType();
    nn::Shape shape = nn::getShape(type);
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (!extent.isValid())
        extent = nn::Extent::symbol(joinText(name, "_dim", axis));
    input.setType(nn::getTensorType(shape, type.getElementType()));
    // Upstream's verifiers compare types, so the users keep the old one.
    if (input.getType() != type) {
      auto cast = builder.create<tensor::CastOp>(input.getLoc(), type, input);
      input.replaceAllUsesExcept(cast, cast);
    }
  }
  for (auto [number, type] : llvm::enumerate(main.getResultTypes())) {
    std::string name = source.getOutputName(number);
    main.setResultAttr(number, nn::nameAttrName, builder.getStringAttr(name));
    if (!isa<TensorType>(type))
      return emitError(main.getLoc())
             << "output '" << name << "': it must be a tensor, but is " << type;
  }
  main.setType(builder.getFunctionType(main.front().getArgumentTypes(),
                                       main.getResultTypes()));
  return success();
}

/// A portable graph could not be read back with those of unknown dialects.
static void dropOpaqueAttributes(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](OpaqueAttr attribute) -> Attribute {
    return UnitAttr::get(attribute.getContext());
  });
  replacer.recursivelyReplaceElementsIn(module);
}

static OwningOpRef<ModuleOp> importStored(Source &source,
                                          const ImportRequest &request) {
  ModuleOp module = *source.module;
  MLIRContext *context = module.getContext();
  if (failed(completeSignature(source)))
    return {};
  for (Operation &op : source.entry.front().without_terminator()) {
    if (!getOrigins(op.getLoc()).empty() || isa<NameLoc>(op.getLoc()))
      continue;
    std::string name = source.getNodeName(&op);
    auto outputs = llvm::map_to_vector(
        op.getResults(), [&](Value value) { return source.getName(value); });
    op.setLoc(
        getNodeLoc(context, {name, op.getName().getStringRef(),
                             SmallVector<StringRef, 1>(ArrayRef(outputs))}));
  }
  if (failed(verify(module)) || failed(lowerLinalg(module)))
    return {};

  for (Operation &op : source.entry.front()) {
    if (!op.isRegistered() || op.getName().getDialectNamespace() == "plan" ||
        !llvm::all_of(op.getResultTypes(), nn::isTensor)) {
      emitNodeError(&op) << "this op is not supported";
      return {};
    }
    auto isKnown = [](Type type) { return nn::hasKnownShape(type); };
    if (llvm::all_of(op.getResultTypes(), isKnown))
      continue;
    if (failed(nn::inferResultTypes(&op)))
      return {};
    if (!llvm::all_of(op.getResultTypes(), isKnown)) {
      emitNodeError(&op) << "the shape of its result is not known";
      return {};
    }
  }
  source.entry.setType(
      FunctionType::get(context, source.entry.getArgumentTypes(),
                        source.entry.front().back().getOperandTypes()));
  // Globals have been read, and a schedule changes no result.
  for (Operation &op : llvm::make_early_inc_range(module.getOps()))
    if (!isa<func::FuncOp>(op))
      op.erase();
  dropOpaqueAttributes(module);
  return reimport(std::move(source.module), request);
}

static OwningOpRef<ModuleOp> parseModel(MLIRContext &context,
                                        const ImportRequest &request) {
  FailureOr<Source> source = parse(context, *request.content, request.path);
  if (failed(source))
    return {};
  Result<func::FuncOp> entry = findEntry(*source->module);
  if (entry && !entry->getBody().hasOneBlock())
    entry = Failure("the function @", entry->getName().str(),
                    " has several blocks; use scf, not cf");
  else if (entry && !isa<func::ReturnOp>(entry->front().back()))
    entry = Failure("the function @", entry->getName().str(),
                    " must end with func.return");
  if (!entry) {
    emitError(UnknownLoc::get(&context), entry.message());
    return {};
  }
  source->entry = *entry;
  return usesOwnDialects(*source->module) ? importStored(*source, request)
                                          : importNodes(*source, request);
}

void mlir_frontend::registerFrontend(Registry &registry) {
  registry.modelParsers.add({formatName.str(), looksLikeMLIR, parseModel});
}
