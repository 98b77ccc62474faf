// A file stores the whole call of each custom op, so that can become a graph
// again. A generated kernel cannot: it has no symbol, and only the host code
// knows its arguments and their layouts.

#include "StoredCall.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Format/ModelWriter.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Registry/Attributes.h"
#include "tenon/Runtime/Extension.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;

//===----------------------------------------------------------------------===//
// Finding the node
//===----------------------------------------------------------------------===//

Result<const KernelSummary *>
driver::findRunnableKernel(const Executable &executable, StringRef node) {
  constexpr std::string_view advice =
      "give the source model, or a file compiled with -O0 --target "
      "host,portable";
  std::vector<std::string> names;
  SmallVector<const KernelSummary *> calls, generated;
  const KernelSummary *writer = nullptr;
  for (const KernelSummary &kernel : executable.kernels) {
    llvm::append_range(names, kernel.nodes);
    if (llvm::is_contained(kernel.nodes, node))
      (kernel.custom ? calls : generated).push_back(&kernel);
    if (kernel.custom &&
        llvm::any_of(kernel.custom->outputs,
                     [&](auto &output) { return output.name == node; }))
      writer = &kernel;
  }
  if (calls.size() == 1)
    return calls.front();
  if (writer)
    return writer;
  if (!calls.empty())
    return Failure(
        calls.size(), " custom ops stand for nodes named '", node.str(),
        "'; give the name of an output of the one to run, or ", advice);
  if (generated.empty()) {
    std::string hint = suggest(node, names);
    return Failure(
        "no kernel of this file computes a node named '", node.str(), "'",
        hint.empty() ? joinText("; if compiling removed it, ", advice) : hint);
  }
  if (llvm::all_equal(names))
    return generated.front();
  return Failure("node '", node.str(), "' is generated code, in the kernel '",
                 generated.front()->name,
                 "', which runs only as part of the whole model; ", advice);
}

//===----------------------------------------------------------------------===//
// Rebuilding the op
//===----------------------------------------------------------------------===//

namespace {
class CallReader {
public:
  CallReader(MLIRContext &context, const Executable &executable,
             const CustomCall &call)
      : builder(&context), executable(executable), call(call) {}

  Result<OwningOpRef<ModuleOp>> read(StringRef node);

private:
  Result<nn::Extent> readOutputExtent(const std::string &formula);
  Result<RankedTensorType> readType(const TensorSignature &tensor,
                                    bool isInput);
  Result<Value> readInput(size_t index, func::FuncOp main);
  Result<DictionaryAttr> readAttributes();

  OpBuilder builder;
  const Executable &executable;
  const CustomCall &call;
  /// Each dynamic extent of an input is a symbol here, even if it is a formula
  /// of the whole model's symbols.
  llvm::StringSet<> symbols;
  llvm::StringMap<Value> inputs;
};
} // namespace

Result<nn::Extent> CallReader::readOutputExtent(const std::string &formula) {
  MLIRContext *context = builder.getContext();
  // The shape rule, if there is one, replaces the stored types.
  if (symbols.contains(formula) ||
      Registry::get(context).findCustomOp(call.domain, call.opType))
    return nn::Extent::symbol(formula);
  ScopedDiagnosticHandler quiet(context, [](Diagnostic &) {});
  auto parsed = dyn_cast_or_null<nn::ExtentsAttr>(
      parseAttribute("#nn.extents<" + formula + ">", context));
  bool isKnown = parsed && parsed.getValues().size() == 1;
  if (isKnown)
    parsed.getValues()[0].walkSymbols(
        [&](StringRef symbol) { isKnown &= symbols.contains(symbol); });
  if (!isKnown)
    return Failure("its inputs do not tell the extent ", formula,
                   " of an output; give the plugin that has its shape rule");
  return parsed.getValues()[0];
}

Result<RankedTensorType> CallReader::readType(const TensorSignature &tensor,
                                              bool isInput) {
  Type element = nn::getElementType(builder.getContext(), tensor.dtype);
  if (!element)
    return Failure("the type ", tensor.dtype, " is not known");
  nn::Shape shape;
  for (const auto &[size, formula, group] : tensor.shape) {
    if (size < 0 && isInput)
      symbols.insert(formula);
    Result<nn::Extent> extent = size >= 0 ? nn::Extent(size)
                                : isInput ? nn::Extent::symbol(formula)
                                          : readOutputExtent(formula);
    if (!extent)
      return extent.failure();
    shape.push_back(*extent);
  }
  return nn::getTensorType(shape, element);
}

Result<Value> CallReader::readInput(size_t index, func::FuncOp main) {
  const TensorSignature &tensor = call.inputs[index];
  Result<RankedTensorType> type = readType(tensor, /*isInput=*/true);
  if (!type)
    return type.failure();
  Location loc = getTensorLoc(builder.getContext(), tensor.name);
  if (index < call.weightOffsets.size() && call.weightOffsets[index] >= 0) {
    std::span<const char> weights;
    if (!executable.weights.empty())
      weights = executable.weights.front().bytes;
    size_t offset = call.weightOffsets[index];
    std::optional<int64_t> size = nn::getByteSize(*type).getStatic();
    if (!type->hasStaticShape() || !size || offset > weights.size() ||
        std::cmp_greater(*size, weights.size() - offset))
      return Failure("the file is damaged: it lacks the constant '",
                     tensor.name, "'");
    return nn::GraphBuilder(builder, loc)
        .constant(
            nn::makeElements(*type, ArrayRef(weights.data() + offset, *size)));
  }
  Value &input = inputs[tensor.name];
  if (!input) {
    unsigned position = main.getNumArguments();
    (void)main.insertArgument(position, *type, {}, loc);
    main.setArgAttr(position, nn::nameAttrName,
                    builder.getStringAttr(tensor.name));
    input = main.getArgument(position);
  }
  return input;
}

Result<DictionaryAttr> CallReader::readAttributes() {
  NamedAttrList list;
  for (const PlainAttribute &attribute : call.attributes) {
    std::unique_ptr<AttributeView> view = AttributeView::create(attribute);
    Attribute value =
        view ? fromPluginAttribute(builder.getContext(), view->get())
             : Attribute();
    if (!value || attribute.name.empty())
      return Failure("the attribute '", attribute.name, "' cannot be read");
    list.set(attribute.name, value);
  }
  return list.getDictionary(builder.getContext());
}

Result<OwningOpRef<ModuleOp>> CallReader::read(StringRef node) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
  builder.setInsertionPointToStart(module->getBody());
  auto main = builder.create<func::FuncOp>(
      module->getLoc(), nn::mainFunctionName, builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(main.addEntryBlock());

  SmallVector<Value> operands;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    Result<Value> input = readInput(i, main);
    if (!input)
      return input.failure();
    operands.push_back(*input);
  }
  Origin origin{node, call.opType};
  SmallVector<Type> types;
  for (const TensorSignature &output : call.outputs) {
    Result<RankedTensorType> type = readType(output, /*isInput=*/false);
    if (!type)
      return type.failure();
    types.push_back(*type);
    origin.outputs.push_back(output.name);
  }
  Result<DictionaryAttr> attributes = readAttributes();
  if (!attributes)
    return attributes.failure();

  auto op = builder.create<nn::CustomOp>(
      getNodeLoc(builder.getContext(), origin), types, operands, call.domain,
      call.opType, *attributes);
  builder.create<func::ReturnOp>(module->getLoc(), op.getResults());
  main.setType(builder.getFunctionType(main.getArgumentTypes(), types));
  for (auto [index, name] : llvm::enumerate(origin.outputs))
    main.setResultAttr(index, nn::nameAttrName, builder.getStringAttr(name));
  return module;
}

Result<MappedBytes> driver::extractCustomCall(MLIRContext &context,
                                              const Executable &executable,
                                              const CustomCall &call,
                                              StringRef node) {
  context.loadDialect<func::FuncDialect, nn::NNDialect>();
  Result<OwningOpRef<ModuleOp>> module =
      CallReader(context, executable, call).read(node);
  if (!module)
    return Failure(call.node, ": ", module.message());
  return writeModelToMemory({.executables = {writePortableGraph(**module)}});
}
