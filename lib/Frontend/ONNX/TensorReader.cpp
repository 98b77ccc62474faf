// The three places where ONNX keeps a tensor's elements: raw bytes, a typed
// list, and an external file.

#include "TensorReader.h"

#include "Ops.h"
#include "onnx/onnx_pb.h"
#include "tenon/Support/DataTypes.h"
#include "tenon/Support/StandIns.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <filesystem>

using namespace tenon;
using namespace tenon::onnx_frontend;
namespace fs = llvm::sys::fs;
namespace path = llvm::sys::path;

/// A blob of `bytes` that keeps their `owner` alive.
static AsmResourceBlob makeBlob(ArrayRef<char> bytes, size_t elementBytes,
                                std::shared_ptr<const void> owner) {
  bool isAligned =
      reinterpret_cast<uintptr_t>(bytes.data()) % elementBytes == 0;
  return {bytes, isAligned ? elementBytes : 1,
          [owner = std::move(owner)](void *, size_t, size_t) {},
          /*dataIsMutable=*/false};
}

template <typename Container>
static AsmResourceBlob moveToBlob(Container &container, size_t elementBytes) {
  auto owner = std::make_shared<Container>(std::move(container));
  ArrayRef<char> bytes(reinterpret_cast<const char *>(owner->data()),
                       owner->size() * sizeof(*owner->data()));
  return makeBlob(bytes, elementBytes, owner);
}

/// Narrow integers are stored in a list of wider ones.
template <typename Element, typename List>
static AsmResourceBlob narrowToBlob(const List &list) {
  SmallVector<Element, 0> elements(list.begin(), list.end());
  return moveToBlob(elements, sizeof(Element));
}

static AsmResourceBlob takeTypedData(onnx::TensorProto &tensor,
                                     size_t elementBytes) {
  switch (tensor.data_type()) {
  case onnx::TensorProto::FLOAT:
    return moveToBlob(*tensor.mutable_float_data(), sizeof(float));
  case onnx::TensorProto::DOUBLE:
    return moveToBlob(*tensor.mutable_double_data(), sizeof(double));
  case onnx::TensorProto::INT64:
    return moveToBlob(*tensor.mutable_int64_data(), sizeof(int64_t));
  case onnx::TensorProto::UINT64:
    return moveToBlob(*tensor.mutable_uint64_data(), sizeof(uint64_t));
  case onnx::TensorProto::INT32:
    return moveToBlob(*tensor.mutable_int32_data(), sizeof(int32_t));
  case onnx::TensorProto::UINT32:
    return narrowToBlob<uint32_t>(tensor.uint64_data());
  case onnx::TensorProto::BOOL:
    return narrowToBlob<bool>(tensor.int32_data());
  default:
    // These hold the bits of one element each, or one byte of packed ones.
    return elementBytes == 2 ? narrowToBlob<uint16_t>(tensor.int32_data())
                             : narrowToBlob<uint8_t>(tensor.int32_data());
  }
}

/// Both paths are real ones.
static bool isInside(StringRef file, StringRef folder) {
  return file.consume_front(folder) &&
         (folder.ends_with("/") || file.starts_with("/"));
}

/// The real folder of `file`, and of each file that its chain of symbolic links
/// leads to.
static SmallVector<std::string> listLinkFolders(std::filesystem::path file) {
  // Linux follows no more.
  constexpr size_t maxLinks = 40;
  SmallVector<std::string> folders;
  std::error_code error;
  file = std::filesystem::absolute(file, error);
  while (!error && folders.size() <= maxLinks) {
    auto folder = std::filesystem::canonical(file.parent_path(), error);
    if (error)
      break;
    folders.push_back(folder);
    file = folder / std::filesystem::read_symlink(file, error);
  }
  return folders;
}

/// Whether `file` is in the store that the repositories of a Hugging Face cache
/// share: CACHE/blobs/ab/abcd... for the `folder` CACHE/REPOSITORY/blobs.
static bool isSharedBlob(StringRef file, StringRef folder) {
  constexpr size_t hashDigits = 64;
  StringRef hash = path::filename(file);
  SmallString<256> entry(path::parent_path(path::parent_path(folder)));
  path::append(entry, "blobs", hash.take_front(2), hash);
  return path::filename(folder) == "blobs" && hash.size() == hashDigits &&
         llvm::all_of(hash, llvm::isHexDigit) && file == entry;
}

/// A download cache links a model and its data into one folder of blobs, which
/// may themselves be links into a shared store.
static bool isCachedWithModel(StringRef file, StringRef realFile,
                              StringRef model) {
  SmallVector<std::string> modelFolders = listLinkFolders(model.str());
  return llvm::any_of(listLinkFolders(file.str()), [&](StringRef folder) {
    return llvm::is_contained(modelFolders, folder) &&
           (path::parent_path(realFile) == folder ||
            isSharedBlob(realFile, folder));
  });
}

// A model from a stranger must not be able to copy the user's other files into
// its weights.
Result<TensorReader::SharedFile>
TensorReader::openDataFile(const std::string &location) {
  if (SharedFile file = files.lookup(location))
    return file;
  auto fail = [&](const std::string &reason) {
    return Failure("its data file '", location, "' ", reason);
  };
  SmallString<256> relative(location);
  path::remove_dots(relative, /*remove_dot_dot=*/true);
  if (relative.empty() || relative.str().contains('\0'))
    return Failure("its external data names no file");
  if (path::is_absolute(relative) || *path::begin(relative) == "..")
    return fail("is outside the model's folder");

  StringRef folder = path::parent_path(modelPath);
  if (!fs::is_regular_file(modelPath) || folder == "/dev")
    return fail("cannot be found, since a model in memory or from a pipe has "
                "no folder");
  SmallString<256> realFolder, realFile;
  std::error_code error =
      fs::real_path(folder.empty() ? "." : folder, realFolder);
  if (!error)
    error = fs::real_path(realFolder + "/" + relative, realFile);
  if (error)
    return fail("cannot be opened: " + error.message());
  SmallString<256> named(folder);
  path::append(named, relative);
  if (!isInside(realFile, realFolder) &&
      !isCachedWithModel(named, realFile, modelPath))
    return fail("links to a file outside the model's folder");
  if (!fs::is_regular_file(realFile))
    return fail("is not a regular file");

  // A build must notice when a link comes to point elsewhere.
  Result<MappedBytes> bytes = MappedBytes::open(std::string(named));
  if (!bytes)
    return Failure("its data file '", location, "': ", bytes.message());
  if (std::string what = explainStandIn(bytes->view(), "data"); !what.empty())
    return fail("is " + what);
  if (dataFiles)
    dataFiles->emplace_back(realFile);
  return files[location] = std::make_shared<MappedBytes>(std::move(*bytes));
}

Result<AsmResourceBlob>
TensorReader::mapExternalData(const onnx::TensorProto &tensor, size_t size,
                              size_t elementBytes) {
  std::string location;
  size_t offset = 0, length = size;
  for (const onnx::StringStringEntryProto &entry : tensor.external_data()) {
    StringRef key = entry.key(), value = entry.value();
    if (key == "location")
      location = value;
    else if ((key == "offset" && value.getAsInteger(10, offset)) ||
             (key == "length" && value.getAsInteger(10, length)))
      return Failure("the ", entry.key(), " of its external data is '",
                     entry.value(), "', which is not a number of bytes");
  }
  if (length != size)
    return Failure("its external data has ", countOf(length, "byte"),
                   ", but its type and shape need ", size);
  Result<SharedFile> file = openDataFile(location);
  if (!file)
    return file.failure();
  size_t fileSize = (*file)->size();
  if (offset > fileSize || size > fileSize - offset)
    return Failure("its data file '", location, "' is truncated: it has ",
                   countOf(fileSize, "byte"), ", but the tensor takes ", size,
                   " from offset ", offset);
  ArrayRef<char> bytes((*file)->data() + offset, size);
  // Freeing a weight discards its bytes, so tensors that overlap cannot share.
  if (auto next = owned.upper_bound(bytes.begin());
      next != owned.end() && next->second < bytes.end())
    return HeapAsmResourceBlob::allocateAndCopyWithAlign(bytes, elementBytes);
  if (!bytes.empty())
    owned.emplace(bytes.end(), bytes.begin());
  return makeBlob(bytes, elementBytes, *file);
}

Result<ElementsAttr> TensorReader::take(onnx::TensorProto &tensor) {
  std::string dtype = getDataTypeName(tensor.data_type());
  Type element = nn::getElementType(&context, dtype);
  if (!element)
    return Failure("the type ", dtype, " is not supported");
  if (tensor.has_segment())
    return Failure("tensors in segments are not supported");
  auto shape = llvm::to_vector(tensor.dims());
  size_t elementBytes = nn::getElementBytes(element);
  std::optional<size_t> size = tensorByteSize(shape, elementBytes);
  if (!size)
    return Failure("its shape ", formatExtents(shape), " is not possible");
  auto type = RankedTensorType::get(shape, element);
  const DataTypeInfo &info = *findDataType(dtype);
  size_t storedSize = packedSize(*size, info);

  AsmResourceBlob blob;
  if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
    Result<AsmResourceBlob> mapped =
        mapExternalData(tensor, storedSize, elementBytes);
    if (!mapped)
      return mapped.failure();
    blob = std::move(*mapped);
  } else if (!tensor.raw_data().empty()) {
    blob = moveToBlob(*tensor.mutable_raw_data(), elementBytes);
  } else {
    blob = takeTypedData(tensor, elementBytes);
  }

  ArrayRef<char> bytes = blob.getData();
  if (bytes.size() != storedSize)
    return Failure("it has ", countOf(bytes.size(), "byte"), " of data, but ",
                   nn::describeType(type), " needs ", storedSize);
  if (info.packing > 1) {
    std::vector<char> elements = unpackElements(bytes, *size, info);
    return nn::makeElements(type, moveToBlob(elements, elementBytes));
  }
  // Generated code relies on a bool being 0 or 1.
  if (element.isInteger(1) &&
      llvm::any_of(bytes, [](char byte) { return byte != 0 && byte != 1; }))
    return nn::makeElements(type, narrowToBlob<bool>(bytes));
  return nn::makeElements(type, std::move(blob));
}

/// The row-major offset of each of `count` values. `indices` lists those, or
/// has a row of coordinates for each.
static Result<std::vector<int64_t>>
locateValues(ElementsAttr indices, int64_t count, RankedTensorType dense) {
  ArrayRef<int64_t> given = indices.getShapedType().getShape();
  Type type = indices.getElementType();
  SmallVector<int64_t> bounds(dense.getShape());
  if (given == ArrayRef(count))
    bounds = {dense.getNumElements()};
  else if (given != ArrayRef<int64_t>({count, dense.getRank()}))
    return Failure("it has ", countOf(count, "value"), " and rank ",
                   dense.getRank(), ", but its indices are ",
                   formatExtents(given));
  if (!type.isSignlessInteger() || type.getIntOrFloatBitWidth() < 8)
    return Failure("its indices must be signed integers, but are ",
                   nn::getDTypeName(type));

  ArrayRef<char> bytes = nn::getBytes(indices);
  size_t width = nn::getElementBytes(type);
  std::vector<int64_t> offsets(count);
  for (int64_t &offset : offsets) {
    for (int64_t bound : bounds) {
      uint64_t bits = 0;
      std::memcpy(&bits, bytes.data(), width);
      bytes = bytes.drop_front(width);
      int64_t index = llvm::SignExtend64(bits, 8 * width);
      if (index < 0 || index >= bound)
        return Failure("the index ", index, " is out of range for its shape ",
                       formatExtents(dense.getShape()));
      offset = offset * bound + index;
    }
  }
  return offsets;
}

Result<ElementsAttr> TensorReader::take(onnx::SparseTensorProto &tensor,
                                        limits::Expansion &expansion) {
  Result<ElementsAttr> values = take(*tensor.mutable_values());
  if (!values)
    return values;
  auto shape = llvm::to_vector(tensor.dims());
  size_t elementBytes = nn::getElementBytes(values->getElementType());
  std::optional<size_t> size = tensorByteSize(shape, elementBytes);
  if (!size)
    return Failure("its shape ", formatExtents(shape), " is not possible");
  if (Result<> added = expansion.addBytes(*size); !added)
    return added.failure();
  auto type = RankedTensorType::get(shape, values->getElementType());

  std::vector<char> dense(*size);
  // With no values, the indices may be left out.
  if (!values->empty()) {
    Result<ElementsAttr> indices = take(*tensor.mutable_indices());
    if (!indices)
      return Failure("its indices: ", indices.message());
    Result<std::vector<int64_t>> offsets =
        locateValues(*indices, values->getNumElements(), type);
    if (!offsets)
      return offsets.failure();
    ArrayRef<char> bytes = nn::getBytes(*values);
    for (auto [index, offset] : llvm::enumerate(*offsets))
      std::memcpy(&dense[offset * elementBytes], &bytes[index * elementBytes],
                  elementBytes);
  }
  return nn::makeElements(type, moveToBlob(dense, elementBytes));
}
