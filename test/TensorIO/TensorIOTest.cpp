// Tensor files, against those that Inputs/make_tensor_files.py has NumPy and
// ONNX write.

#include "Fixtures.h"

#include "TensorIO/Formats.h"

using namespace tenon;
using namespace tenon::test;
using namespace std::string_literals;

namespace {

using Shape = std::vector<int64_t>;

Result<HostTensor> read(const std::string &path, int32_t dtype = 0,
                        const Shape &shape = {}) {
  return readTensor(
      path, {"x", dtype, static_cast<int32_t>(shape.size()), shape.data()});
}

std::string encode(const HostTensor &tensor, TensorFormat format) {
  EncodedTensor encoded = valueOf(encodeTensor(tensor.view(), "x", format));
  return joinText(encoded.header, encoded.elements);
}

TEST(TensorIO, ReadsAndWritesEveryTypeInEveryForm) {
  for (const DataTypeInfo &type : dataTypeTable) {
    if (!type.kind)
      continue;
    std::string stem = inputPath(type.name);
    for (const char *form :
         {".npy", "-fortran.npy", "-big.npy", "-v2.npy", "-v3.npy",
          "-stored.npz", "-deflated.npz", ".pb", "-typed.pb", ".bin"}) {
      SCOPED_TRACE(stem + form);
      HostTensor tensor = valueOf(read(stem + form, type.type, {2, -1, 4}));
      EXPECT_EQ(tensor.dtype, type.type);
      EXPECT_EQ(tensor.shape, (Shape{2, 3, 4}));
      EXPECT_EQ(encode(tensor, TensorFormat::Bin), contentsOf(stem + ".bin"));
      EXPECT_EQ(encode(tensor, TensorFormat::Npy), contentsOf(stem + ".npy"));
      EXPECT_EQ(encode(tensor, TensorFormat::Pb), contentsOf(stem + ".pb"));
    }
  }
}

TEST(TensorIO, HandlesOddShapesAndValues) {
  for (const auto &[name, shape] : std::map<std::string, Shape>{
           {"scalar.npy", {}}, {"vector.npy", {2}}, {"empty.npy", {0, 3}}}) {
    HostTensor tensor = valueOf(read(inputPath(name)));
    EXPECT_EQ(tensor.shape, shape);
    EXPECT_EQ(encode(tensor, TensorFormat::Npy), contentsOf(inputPath(name)));
  }
  EXPECT_EQ(elementsOf<int16_t>(valueOf(read(inputPath("negative.pb"))).data),
            (std::vector<int16_t>{-1, 300}));
  EXPECT_EQ(valueOf(read(inputPath("zip64.npz"))).data,
            valueOf(read(inputPath("float32.npy"))).data);

  HostTensor one = valueOf(read(inputPath("bfloat16.pb")));
  EXPECT_EQ(elementsOf<uint16_t>(one.data), std::vector<uint16_t>{0x3F80});
  EXPECT_HAS(errorOf(encodeTensor(one.view(), "x", TensorFormat::Npy)),
             "no type for bfloat16");
}

TEST(TensorIO, ReadsPackedDimsAndUnpackedElements) {
  // dims: [2], packed; data_type: FLOAT; float_data: 1, then -2.
  HostTensor tensor = valueOf(tensorio::readTensorProto(
      "\x0A\x01\x02\x10\x01\x25\x00\x00\x80\x3F\x25\x00\x00\x00\xC0"s));
  EXPECT_EQ(tensor.shape, Shape{2});
  EXPECT_EQ(elementsOf<float>(tensor.data), (std::vector<float>{1, -2}));
}

TEST(TensorIO, ReadsOtherWritersHeaders) {
  auto parse = [](const std::string &header) {
    return tensorio::readNpy(joinText(tensorio::npyMagic, "\1\0"s,
                                      static_cast<char>(header.size()), '\0',
                                      header, "ab"));
  };
  EXPECT_EQ(valueOf(parse(R"({"shape":(1L, 2L),"descr":"<u1",)"
                          R"( "fortran_order" : False})"))
                .shape,
            (Shape{1, 2}));
  std::string start = "{'descr': '<f4', 'fortran_order': False, 'shape': ";
  EXPECT_HAS(errorOf(parse(start + "(-1,)}")), "impossible shape");
  EXPECT_HAS(errorOf(parse(start + "(4294967296, 4294967296)}")), "impossible");
  EXPECT_HAS(errorOf(parse(start + "(99999999999,)}")), "truncated");
  EXPECT_HAS(errorOf(parse("{'descr': '<f4'}")), "malformed");
}

TEST(TensorIO, TellsFormatsByContent) {
  Scratch scratch;
  for (const char *source : {"int8.npy", "int8.pb", "int8-stored.npz"})
    for (const char *name : {"t", "t.npy", "t.pb", "t.bin"}) {
      std::string path = scratch.write(name, contentsOf(inputPath(source)));
      EXPECT_EQ(valueOf(read(path, TENON_INT8, {24})).shape, (Shape{2, 3, 4}));
    }
  std::string text = scratch.write("t.csv", "1,2,3,4\n");
  EXPECT_HAS(errorOf(read(text, TENON_FLOAT32, {-1})), "end its name in .bin");
  EXPECT_EQ(valueOf(read(text, TENON_FLOAT32, {2})).shape, Shape{2});
  // Raw elements that happen to spell a TensorProto.
  std::string ambiguous = scratch.write("t.bin", "\x10\x02\x28\x05");
  EXPECT_EQ(valueOf(read(ambiguous, TENON_UINT8, {4})).shape, Shape{4});
  EXPECT_EQ(valueOf(read(ambiguous, TENON_BOOL, {4})).data,
            std::vector<char>(4, 1));
}

TEST(TensorIO, SaysWhyItRefuses) {
  EXPECT_HAS(errorOf(read(inputPath("complex.npy"))), "'<c8' is not supported");
  EXPECT_HAS(errorOf(read(inputPath("structured.npy"))), "structured type");
  EXPECT_HAS(errorOf(read(inputPath("string.pb"))), "element type 8");
  EXPECT_HAS(errorOf(read(inputPath("positional.npz"))), "is named 'x'");
  std::string raw = inputPath("float32.bin");
  EXPECT_EQ(errorOf(read(raw, TENON_FLOAT32, {5, 5})),
            "the raw file has 96 bytes, but input 'x' (float32 of shape 5x5) "
            "needs 100");
  EXPECT_HAS(errorOf(read(raw, TENON_FLOAT32, {-1, 5})), "a multiple of 20");
  EXPECT_HAS(errorOf(read(raw, TENON_FLOAT32, {-1, -1})), "several dynamic");
  EXPECT_HAS(errorOf(read(raw, TENON_FLOAT32, {-1, 0})), "cannot give");
  EXPECT_HAS(errorOf(read(raw)), "there is none");
}

TEST(TensorIO, DamageGivesAnErrorOrAConsistentTensor) {
  auto parse = [](const std::string &name,
                  const std::string &bytes) -> Result<HostTensor> {
    if (name.ends_with(".npy"))
      return tensorio::readNpy(bytes);
    if (name.ends_with(".pb"))
      return tensorio::readTensorProto(bytes);
    auto tensors = tensorio::readNpz(bytes);
    if (!tensors)
      return tensors.failure();
    return tensors->back();
  };
  for (std::string name : {"int16-fortran.npy", "int16-v2.npy", "int16.pb",
                           "int16-stored.npz", "zip64.npz"}) {
    const std::string sound = contentsOf(inputPath(name));
    for (size_t i = 0; i < sound.size(); ++i) {
      EXPECT_FALSE(parse(name, sound.substr(0, i))) << name << i;
      for (char value : {'\0', '\1', '9', '\x80', '\xFF'}) {
        std::string bytes = sound;
        bytes[i] = value;
        if (Result<HostTensor> tensor = parse(name, bytes))
          EXPECT_EQ(
              tensorByteSize(tensor->shape, findDataType(tensor->dtype)->bytes),
              tensor->data.size());
      }
    }
  }
  std::string archive = contentsOf(inputPath("int16-stored.npz"));
  archive[archive.find("PK\1\2") - 1] ^= 1;
  EXPECT_EQ(errorOf(tensorio::readNpz(archive)),
            "member 'x.npy': its checksum is wrong");
}

} // namespace
