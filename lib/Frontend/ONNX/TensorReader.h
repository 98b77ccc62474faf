// Turns ONNX tensors into attributes, moving or mapping their data.

#ifndef TENON_FRONTEND_ONNX_TENSORREADER_H
#define TENON_FRONTEND_ONNX_TENSORREADER_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "tenon/Registry/Import.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/LLVM.h"
#include "llvm/ADT/StringMap.h"

namespace onnx {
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

private:
  using SharedFile = std::shared_ptr<const MappedBytes>;

  Result<SharedFile> openDataFile(const std::string &location);
  Result<AsmResourceBlob> mapExternalData(const onnx::TensorProto &tensor,
                                          size_t size, size_t elementBytes);

  MLIRContext &context;
  std::string modelPath;
  std::vector<std::string> *dataFiles;
  /// By location. A file stays mapped while any of its tensors lives.
  llvm::StringMap<SharedFile> files;
};

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_TENSORREADER_H
