// Opens a model file, tells its format and hands it to that format's parser.

#include "tenon/Frontend/Frontend.h"

#include "Caffe/Reader.h"
#include "LastToken.h"
#include "MLIR/Reader.h"
#include "ONNX/Reader.h"
#include "TFLite/Reader.h"
#include "TensorFlow/Reader.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "tenon/Dialect/ML/ML.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Format/ModelSignature.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Support/StandIns.h"
#include "llvm/Support/FileSystem.h"

using namespace tenon;

void tenon::registerBuiltinFrontends(Registry &registry) {
  onnx_frontend::registerFrontend(registry);
  tflite_frontend::registerFrontend(registry);
  tf_frontend::registerFrontend(registry);
  caffe_frontend::registerFrontend(registry);
  mlir_frontend::registerFrontend(registry);
  registerPortableFrontend(registry);
}

Result<MappedBytes> tenon::openModel(const std::string &path) {
  for (StringRef file : {"/saved_model.pb", "/saved_model.pbtxt"})
    if (llvm::sys::fs::exists(path + file))
      return Failure(tf_frontend::savedModelAdvice);
  return MappedBytes::open(path);
}

static Result<const ModelParser *>
chooseParser(const Registry &registry, StringRef format, StringRef content) {
  const ModelParser *named = nullptr, *recognizing = nullptr;
  SmallVector<StringRef> formats;
  // Later parsers win, so that a plugin's goes before a built-in one.
  for (const auto *row : registry.modelParsers.getVisible()) {
    formats.push_back(row->key);
    if (format.equals_insensitive(row->key))
      named = &row->entry;
    if (row->entry.recognizes && row->entry.recognizes(content))
      recognizing = &row->entry;
  }
  std::string known = "; the formats are: " + llvm::join(formats, ", ");
  if (!format.empty() && !named)
    return Failure("the format '", format.str(), "' is not known", known);
  if (content.empty() && !recognizing)
    return Failure("the file is empty");
  if (std::string what = explainStandIn(content, "a model");
      !recognizing && !what.empty())
    return Failure("this is ", what);
  if (!named && !recognizing)
    return Failure("this is not a model in a known format", known);
  return named ? named : recognizing;
}

static OwningOpRef<ModuleOp> load(MLIRContext &context, ImportRequest request,
                                  std::string &format) {
  auto fail = [&](const std::string &message) {
    emitError(UnknownLoc::get(&context)) << message;
    return OwningOpRef<ModuleOp>();
  };
  MappedBytes file;
  if (!request.content) {
    Result<MappedBytes> opened = openModel(request.path);
    if (!opened)
      return fail(opened.message());
    file = std::move(*opened);
    request.content = file.view();
  }
  Result<const ModelParser *> parser =
      chooseParser(Registry::get(&context), request.format, *request.content);
  if (!parser)
    return fail(parser.message());
  format = (*parser)->format;
  if (!request.signature.empty() && format != "tflite")
    return fail("--signature does not apply: only a TFLite model has "
                "signatures");

  context.loadDialect<func::FuncDialect, ml::MLDialect, nn::NNDialect,
                      qnn::QNNDialect>();
  OwningOpRef<ModuleOp> module = (*parser)->parse(context, request);
  if (!module || failed(verify(*module)) ||
      (request.keepsLastToken && failed(keepLastToken(*module))))
    return {};
  return module;
}

OwningOpRef<ModuleOp> tenon::importModel(MLIRContext &context,
                                         ImportRequest request) {
  std::string format;
  return load(context, std::move(request), format);
}

void tenon::stopWithoutRanks(ImportRequest &request,
                             std::optional<CompiledModel> &declared) {
  request.completeSignature = [&declared](const CompiledModel &model,
                                          ImportRequest &) {
    if (lacksRanks(model))
      declared = model;
    return !declared;
  };
}

ModelCheck tenon::checkModel(MLIRContext &context,
                             const ImportRequest &request) {
  ModelCheck check;
  ImportRequest listing = request;
  listing.unsupportedOps = &check.unsupportedOps;
  check.module = load(context, std::move(listing), check.format);
  return check;
}
