// Turns ONNX tensors into attributes, without copying their data.

#ifndef TENON_FRONTEND_ONNX_TENSORREADER_H
#define TENON_FRONTEND_ONNX_TENSORREADER_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "tenon/Registry/Import.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/LLVM.h"
#include "tenon/Support/Limits.h"
#include "llvm/ADT/StringMap.h"

#include <map>

namespace onnx {
class SparseTensorProto;
class TensorProto;
} // namespace onnx

namespace tenon::onnx_frontend {

class TensorReader {
public:
  TensorReader(MLIRContext &context, const ImportRequest &request)
      : context(context), modelPath(request.path),
        dataFiles(request.dataFiles) {}

  /// Leaves `tensor` without its data.
  Result<ElementsAttr> take(onnx::TensorProto &tensor);
  /// The same, and makes it dense. The result counts towards `expansion`.
  Result<ElementsAttr> take(onnx::SparseTensorProto &tensor,
                            limits::Expansion &expansion);

private:
  using SharedFile = std::shared_ptr<const MappedBytes>;

  Result<SharedFile> openDataFile(const std::string &location);
  Result<AsmResourceBlob> mapExternalData(const onnx::TensorProto &tensor,
                                          size_t size, size_t elementBytes);

  MLIRContext &context;
  std::string modelPath;
  std::vector<std::string> *dataFiles;
  /// By location. A file stays in memory while any of its tensors lives.
  llvm::StringMap<SharedFile> files;
  /// The start of each range of those files that a tensor owns, by its end.
  std::map<const char *, const char *> owned;
};

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_TENSORREADER_H
