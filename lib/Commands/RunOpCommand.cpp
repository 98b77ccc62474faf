// The run-op command: one node, on the tensors of a reference run.

#include "CompileCommands.h"
#include "StoredCall.h"
#include "tenon/Commands/Console.h"
#include "tenon/Dialect/NN/Comparison.h"
#include "tenon/Format/ModelReader.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Frontend/SingleNode.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Pipeline/Program.h"
#include "tenon/Support/DataTypes.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace tenon;
using namespace tenon::driver;
namespace fs = llvm::sys::fs;

//===----------------------------------------------------------------------===//
// Comparing
//===----------------------------------------------------------------------===//

/// Integers, NaNs and infinities must be equal.
static Result<> compare(const nn::ElementReader &found,
                        const nn::ElementReader &expected) {
  auto real = dyn_cast<FloatType>(found.type);
  double allowed = 0;
  if (real) {
    for (size_t i = 0; i < expected.size(); ++i)
      if (double value = expected.getFloat(i); std::isfinite(value))
        allowed = std::max(allowed, std::abs(value));
    // A narrow type may round the other way.
    int precision = static_cast<int>(real.getFPMantissaWidth());
    allowed *= std::max(nn::floatTolerance, std::ldexp(1, 1 - precision));
  }
  if (auto mismatch = nn::findMismatch(found, expected, 0, allowed))
    return Failure(mismatch->description, ", but the reference has ",
                   mismatch->expected);
  return {};
}

//===----------------------------------------------------------------------===//
// Files
//===----------------------------------------------------------------------===//

/// A name from a model is never a path, so its slashes become underscores.
static std::string getStem(StringRef folder, std::string name) {
  llvm::replace(name, '/', '_');
  llvm::replace(name, '\0', '_');
  return (folder.rtrim('/') + "/" + name).str();
}

/// Gives "" if the tensor has no file.
static std::string findFile(const std::string &stem) {
  for (const char *ending : {".bin", ".npy"})
    if (fs::exists(stem + ending))
      return stem + ending;
  return "";
}

namespace {
/// Each method prints its own errors, and returns the exit status.
class NodeRunner {
public:
  NodeRunner(MLIRContext &context, CommandOptions &options, std::string node,
             std::string referenceFolder, std::string dumpFolder)
      : context(context), options(options), node(std::move(node)),
        referenceFolder(std::move(referenceFolder)),
        dumpFolder(std::move(dumpFolder)) {}

  int run();

private:
  int readInput(NodePorts::Input &input);
  int compileNode(CompiledModel &compiled);
  /// For a file that has code but no graph.
  int takeNode(CompiledModel &compiled);
  int takeSignature(const CompiledModel &compiled);
  int writeOutputs(ArrayRef<TenonTensor> outputs);
  int checkOutput(size_t index, const TenonTensor &output);
  std::string getOutputStem(StringRef folder, size_t index) const;
  std::string findReference(size_t index) const;

  MLIRContext &context;
  CommandOptions &options;
  std::string node, referenceFolder, dumpFolder;
  NodePorts ports;
  std::vector<std::string> inputFiles;
  /// The portable file that stands in for a compiled one.
  MappedBytes extracted;
};
} // namespace

static std::string_view getBytes(const TenonTensor &tensor) {
  return encodeTensor(tensor, "", TensorFormat::Bin)->elements;
}

std::string NodeRunner::getOutputStem(StringRef folder, size_t index) const {
  return getStem(folder, index ? joinText(node, ".", index) : node);
}

std::string NodeRunner::findReference(size_t index) const {
  for (const std::string &stem :
       {getStem(referenceFolder, ports.outputs[index]),
        getOutputStem(referenceFolder, index)})
    if (std::string path = findFile(stem);
        !path.empty() && !llvm::is_contained(inputFiles, path))
      return path;
  return "";
}

int NodeRunner::readInput(NodePorts::Input &input) {
  std::string stem = getStem(referenceFolder, input.name);
  std::string path = findFile(stem);
  auto fail = [&](const std::string &reason) {
    return cli::reportError(path.empty() ? stem + ".bin" : path,
                            joinText("node '", node, "': ", reason));
  };
  if (path.empty())
    return input.isConstant
               ? cli::exitSuccess
               : fail("there is no file for its input '" + input.name + "'");
  if (llvm::is_contained(inputFiles, path))
    return fail("two of its inputs have this one file's name");
  if (!input.dtype && path.ends_with(".bin"))
    return fail(
        "the model does not tell the type and the shape of its input '" +
        input.name + "'; give it as " + stem + ".npy instead");
  Result<HostTensor> tensor = readTensor(
      path, {input.name.c_str(), input.dtype,
             static_cast<int32_t>(input.shape.size()), input.shape.data()});
  if (!tensor)
    return fail(tensor.message());
  input.value = std::move(*tensor);
  inputFiles.push_back(path);
  return cli::exitSuccess;
}

int NodeRunner::compileNode(CompiledModel &compiled) {
  Console console(context, options.source.path);
  FailureOr<NodePorts> found = findNodePorts(context, options.source, node);
  if (failed(found))
    return cli::exitFailure;
  ports = std::move(*found);
  for (NodePorts::Input &input : ports.inputs)
    if (int status = readInput(input))
      return status;
  isolateNode(options.source, ports);
  FailureOr<Compilation> result = compile(context, options);
  if (failed(result))
    return cli::exitFailure;
  compiled = std::move(result->model);
  return cli::exitSuccess;
}

int NodeRunner::takeNode(CompiledModel &compiled) {
  auto fail = [&](const std::string &message) {
    return cli::reportError(options.source.path, message);
  };
  Result<CompiledModel> stored = readCompiledModel(*options.source.content);
  if (!stored)
    return fail(stored.message());
  if (stored->executables.empty())
    return fail("the file has no code");
  const Executable &executable = stored->executables.front();
  Result<const KernelSummary *> kernel = findRunnableKernel(executable, node);
  if (!kernel)
    return fail(kernel.message());
  if (!(*kernel)->custom) {
    compiled = std::move(*stored);
    return takeSignature(compiled);
  }
  Result<MappedBytes> file =
      extractCustomCall(context, executable, *(*kernel)->custom, node);
  if (!file)
    return fail(file.message());
  extracted = std::move(*file);
  options.source.content = extracted.view();
  return compileNode(compiled);
}

int NodeRunner::takeSignature(const CompiledModel &compiled) {
  const ImportRequest &source = options.source;
  if (!source.inputShapes.empty() || !source.frozenInputs.empty())
    return cli::reportError(
        source.path, "node '" + node +
                         "' is already compiled, so --input-shape and --freeze "
                         "do not apply; a .npy file can give an input's shape");
  for (const TensorSignature &tensor :
       llvm::concat<const TensorSignature>(compiled.inputs, compiled.outputs))
    if (!tensor.part.empty() || !findDataType(tensor.dtype))
      return cli::reportError(source.path, "node '" + node + "': '" +
                                               tensor.name +
                                               "' must be a tensor of numbers");
  for (const TensorSignature &tensor : compiled.inputs) {
    NodePorts::Input &input = ports.inputs.emplace_back(
        tensor.name, findDataType(tensor.dtype)->type);
    for (const SignatureDimension &dimension : tensor.shape)
      input.shape.push_back(dimension.size);
    if (int status = readInput(input))
      return status;
  }
  for (const TensorSignature &tensor : compiled.outputs)
    ports.outputs.push_back(tensor.name);
  return cli::exitSuccess;
}

int NodeRunner::writeOutputs(ArrayRef<TenonTensor> outputs) {
  if (std::error_code error = fs::create_directories(dumpFolder))
    return cli::reportError(dumpFolder,
                            "cannot create the folder: " + error.message());
  std::vector<std::string> paths, precious = inputFiles;
  precious.push_back(options.source.path);
  for (size_t i = 0; i < outputs.size(); ++i) {
    paths.push_back(getOutputStem(dumpFolder, i) + ".bin");
    precious.push_back(findReference(i));
  }
  for (const std::string &path : paths)
    for (const std::string &file : precious)
      if (fs::equivalent(file, path))
        return cli::reportError(path, "the output would replace '" + file +
                                          "'; name another folder with -d");
  for (auto [path, output] : llvm::zip(paths, outputs))
    if (Result<> written = writeFile(path, getBytes(output)); !written)
      return cli::reportError(path, written.message());
  return cli::exitSuccess;
}

int NodeRunner::checkOutput(size_t index, const TenonTensor &output) {
  const std::string &name = ports.outputs[index];
  const char *dtype = findDataType(output.dtype)->name;
  std::span shape(output.shape, output.rank);
  std::string type = joinText(dtype, " ", formatExtents(shape));
  std::string line =
      joinText(getOutputStem(dumpFolder, index), ".bin: '", name, "', ", type);
  std::string path = findReference(index);
  if (path.empty()) {
    print(line + ", has no reference\n");
    return cli::exitSuccess;
  }
  auto fail = [&](const std::string &reason) {
    print(joinText(line, ", differs from ", path, "\n"));
    return cli::reportError(
        path, joinText("node '", node, "': output '", name, "': ", reason));
  };
  std::string_view bytes = getBytes(output);
  if (uint64_t size = 0; path.ends_with(".bin") && !fs::file_size(path, size) &&
                         size != bytes.size())
    return fail(joinText("it is ", type, ", which takes ",
                         countOf(bytes.size(), "byte"),
                         ", but the reference has ", size));
  Result<HostTensor> reference =
      readTensor(path, {name.c_str(), output.dtype, output.rank, output.shape});
  if (!reference)
    return fail(reference.message());
  if (reference->dtype != output.dtype || !llvm::equal(reference->shape, shape))
    return fail(joinText("it is ", type, ", but the reference is ",
                         findDataType(reference->dtype)->name, " ",
                         formatExtents(reference->shape)));
  Type element = nn::getElementType(&context, dtype);
  if (Result<> same =
          compare({element, bytes}, {element, getBytes(reference->view())});
      !same)
    return fail(same.message());
  print(joinText(line, ", matches ", path, "\n"));
  return cli::exitSuccess;
}

int NodeRunner::run() {
  CompiledModel compiled;
  if (int status = findUses(*options.source.content).hasGraph
                       ? compileNode(compiled)
                       : takeNode(compiled))
    return status;

  std::vector<TenonTensor> inputs;
  for (const NodePorts::Input &input : ports.inputs)
    if (!input.isConstant)
      inputs.push_back(input.value.view());

  Result<Program> program = Program::load(compiled, options.plugins);
  Result<std::vector<TenonTensor>> outputs =
      program ? program->run(inputs) : program.failure();
  if (!outputs)
    return cli::reportError(options.source.path, outputs.message());
  if (outputs->size() != ports.outputs.size())
    return cli::reportError(options.source.path,
                            "node '" + node + "': its outputs must be tensors");

  int status = writeOutputs(*outputs);
  if (status == cli::exitSuccess)
    for (auto [index, output] : llvm::enumerate(*outputs))
      status |= checkOutput(index, output);
  return status;
}

int driver::runOpMain(Arguments arguments) {
  CommandOptions options;
  std::string referenceFolder, dumpFolder;
  cli::Command command{
      "tenon run-op",
      {"MODEL", "NODE"},
      "Runs one node of a source model, or a custom op of a .tenon file, on "
      "REF_DIR/<input>.bin, and writes "
      "DUMP_DIR/<node>.bin. If there is a REF_DIR/<output>.bin or "
      "REF_DIR/<node>.bin, a result that differs from it is an error.",
      {{"-r", "REF_DIR", "The folder with the node's inputs and the reference.",
        cli::setString(referenceFolder, cli::Kind::InputPath),
        cli::Occurs::Required},
       {"-d", "DUMP_DIR",
        "The folder for the outputs, which is created if need be.",
        cli::setString(dumpFolder, cli::Kind::OutputPath),
        cli::Occurs::Required}},
      {"tenon run-op model.onnx add_op -r ref -d dump",
       "tenon run-op model.tenon my_op -r ref -d dump --plugin libmine.so"}};
  llvm::append_range(command.flags, getCompileFlags(options));
  llvm::erase_if(command.flags, [](const cli::Flag &flag) {
    return flag.name == "--outputs";
  });
  cli::ParsedArguments parsed = cli::parseArguments(command, arguments);
  if (parsed.exitStatus)
    return *parsed.exitStatus;
  options.source.path = parsed.operands[0];

  std::unique_ptr<MLIRContext> context = createContext();
  if (int status = prepareContext(*context, command, options))
    return status;
  // The model is imported more than once, and may come through a pipe.
  Result<MappedBytes> file = MappedBytes::open(options.source.path);
  if (!file)
    return cli::reportError(options.source.path, file.message());
  options.source.content = file->view();
  return NodeRunner(*context, options, parsed.operands[1], referenceFolder,
                    dumpFolder)
      .run();
}
