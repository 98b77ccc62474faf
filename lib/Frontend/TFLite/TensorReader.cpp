// Turns the bytes of a TFLite tensor, which may be packed or sparse, into an
// attribute.

#include "File.h"
#include "TensorFlow/Complex.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

Result<StringRef>
tflite_frontend::locateBytes(StringRef file,
                             const flatbuffers::Vector<uint8_t> *inside,
                             uint64_t offset, uint64_t size) {
  if (offset <= 1)
    return inside ? llvm::toStringRef(ArrayRef(inside->data(), inside->size()))
                  : StringRef();
  if (offset > file.size() || size > file.size() - offset)
    return Failure("its data lies beyond the end of the file");
  return file.substr(offset, size);
}

int tflite_frontend::getPackedBits(schema::TensorType type) {
  if (type == schema::TensorType::INT2)
    return 2;
  return type == schema::TensorType::INT4 || type == schema::TensorType::UINT4
             ? 4
             : 0;
}

std::string tflite_frontend::getDTypeName(schema::TensorType type) {
  if (getPackedBits(type))
    return type == schema::TensorType::UINT4 ? "uint8" : "int8";
  StringRef name = schema::EnumNameTensorType(type);
  return name.empty() ? joinText("number ", static_cast<int>(type))
                      : name.lower();
}

/// The first element is in the low bits of a byte.
static std::string unpack(StringRef bytes, int bits, bool isSigned) {
  std::string result;
  for (uint8_t byte : bytes.bytes())
    for (int shift = 0; shift < 8; shift += bits) {
      uint32_t field = (byte >> shift) & ((1U << bits) - 1);
      result += static_cast<char>(isSigned ? llvm::SignExtend32(field, bits)
                                           : static_cast<int32_t>(field));
    }
  return result;
}

static std::vector<int64_t> readPositions(schema::Positions kind,
                                          const void *table) {
  std::vector<int64_t> values;
  if (table && kind == schema::Positions::Ints)
    llvm::append_range(
        values, toList(static_cast<const schema::Ints *>(table)->values()));
  if (table && kind == schema::Positions::Shorts)
    llvm::append_range(
        values, toList(static_cast<const schema::Shorts *>(table)->values()));
  if (table && kind == schema::Positions::Bytes)
    llvm::append_range(
        values, toList(static_cast<const schema::Bytes *>(table)->values()));
  return values;
}

/// The offset in the dense tensor of each stored element. An axis that is cut
/// into blocks is two levels, and each level is dense or compressed by rows.
static Result<std::vector<int64_t>>
locateSparseElements(const schema::Sparsity &sparsity,
                     ArrayRef<int64_t> shape) {
  Failure invalid("its sparse layout is not valid");
  auto order = toList(sparsity.traversal_order());
  auto blocked = toList(sparsity.block_map());
  auto levels = toList(sparsity.levels());
  size_t rank = shape.size(), count = rank + blocked.size();
  if (order.size() != count || levels.size() != count || count > 32 ||
      !std::ranges::is_permutation(order,
                                   llvm::to_vector(llvm::seq<int>(count))))
    return invalid;

  SmallVector<int64_t> extents(shape), strides(rank, 1);
  for (size_t axis = rank; axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  for (auto [block, axis] : llvm::enumerate(blocked)) {
    auto level = llvm::find(order, static_cast<int>(rank + block));
    int64_t size = levels[level - order.begin()]->dense_size();
    if (axis < 0 || static_cast<size_t>(axis) >= rank || size < 1 ||
        extents[axis] % size)
      return invalid;
    extents.push_back(size);
    strides.push_back(int64_t(strides[axis]));
    extents[axis] /= size;
    strides[axis] *= size;
  }

  std::vector<int64_t> offsets{0};
  for (auto [axis, level] : llvm::zip_equal(order, levels)) {
    auto segments = readPositions(level->segments_type(), level->segments());
    auto indices = readPositions(level->indices_type(), level->indices());
    if (level->is_compressed() &&
        (segments.size() <= offsets.size() || !llvm::is_sorted(segments) ||
         segments.front() != 0 || segments.back() > std::ssize(indices)))
      return invalid;
    std::vector<int64_t> next;
    for (auto [row, offset] : llvm::enumerate(offsets)) {
      int64_t first = level->is_compressed() ? segments[row] : 0;
      int64_t last = level->is_compressed() ? segments[row + 1] : extents[axis];
      for (int64_t i = first, previous = -1; i < last; ++i) {
        int64_t index = level->is_compressed() ? indices[i] : i;
        if (index <= previous || index >= extents[axis])
          return invalid;
        next.push_back(offset + index * strides[axis]);
        previous = index;
      }
    }
    offsets = std::move(next);
  }
  return offsets;
}

Result<ElementsAttr> tflite_frontend::readTensor(MLIRContext &context,
                                                 const schema::Tensor &tensor,
                                                 StringRef bytes,
                                                 limits::Expansion &expansion) {
  std::string dtype = getDTypeName(tensor.type());
  Type element = nn::getElementType(&context, tf_frontend::getPartType(dtype));
  if (!element)
    return Failure("the type ", dtype, " is not supported");
  if (tensor.external_buffer())
    return Failure("data in another file is not supported");
  auto shape = llvm::to_vector_of<int64_t>(toList(tensor.shape()));
  if (tf_frontend::isComplex(dtype))
    shape.push_back(2);
  int64_t width = nn::getElementBytes(element);
  nn::Extent bound = width;
  for (int64_t extent : shape)
    bound = extent < 0 ? nn::Extent::invalid()
                       : bound * std::max<int64_t>(extent, 1);
  if (!bound.isValid())
    return Failure("an extent is negative or too large");
  auto type = RankedTensorType::get(shape, element);
  int64_t size = type.getNumElements() * width;

  std::string unpacked, dense;
  if (int bits = getPackedBits(tensor.type()))
    bytes = unpacked = unpack(bytes, bits, dtype == "int8");
  if (tensor.sparsity() || (tensor.is_variable() && bytes.empty())) {
    if (Result<> added = expansion.addBytes(bound.getConstantTerm()); !added)
      return added.failure();
    const schema::Quantization *quantization = tensor.quantization();
    auto zeros = toList(quantization ? quantization->zero_point() : nullptr);
    bool hasZeroPoint = !tensor.sparsity() && width == 1 && !zeros.empty();
    dense.assign(size, static_cast<char>(hasZeroPoint ? zeros[0] : 0));
    if (tensor.sparsity()) {
      auto offsets = locateSparseElements(*tensor.sparsity(), shape);
      if (!offsets)
        return offsets.failure();
      if (offsets->size() * width > bytes.size())
        return Failure("it has fewer values than its sparse layout needs");
      for (auto [index, offset] : llvm::enumerate(*offsets))
        std::memcpy(&dense[offset * width], bytes.data() + index * width,
                    width);
    }
    bytes = dense;
  }
  if (std::cmp_less(bytes.size(), size))
    return Failure(nn::describeType(type), " needs ", size,
                   " bytes, but there are ", bytes.size());
  if (element.isInteger(1)) {
    std::string flags;
    for (char byte : bytes.take_front(size))
      flags += static_cast<char>(byte != 0);
    return nn::makeElements(type, ArrayRef(flags.data(), size));
  }
  return nn::makeElements(type, ArrayRef(bytes.begin(), size));
}
