// Fuzzes the Caffe frontend. An input is a prototxt, and then perhaps a zero
// byte and a caffemodel.

#include "Import.h"
#include "Mutator.h"
#include "Weights.pb.h"

using namespace tenon;
using namespace tenon::fuzz;

namespace {
struct Files {
  explicit Files(std::string_view input)
      : text(input.substr(0, input.find('\0'))),
        weights(input.substr(std::min(text.size() + 1, input.size()))) {}
  std::string join() const { return text + '\0' + weights; }

  std::string text, weights;
};

struct CaffeCodec {
  size_t mutate(uint8_t *data, size_t size, size_t maxSize,
                unsigned seed) const;
  size_t cross(std::string_view first, std::string_view second, uint8_t *out,
               size_t maxSize, unsigned seed) const;

  std::vector<std::string> layers = getOpNames("caffe");
};
} // namespace

static void fitData(Message &part) {
  auto *blob = google::protobuf::DynamicCastMessage<caffemodel::Blob>(&part);
  if (!blob || !blob->has_shape())
    return;
  std::string elements(blob->floats_size(), 0);
  fitToShape(elements, blob->shape().extents(), 1);
  blob->mutable_floats()->resize(static_cast<int>(elements.size()), 1);
}

size_t CaffeCodec::mutate(uint8_t *data, size_t size, size_t maxSize,
                          unsigned seed) const {
  Mutator mutator(seed, layers);
  if (mutator.oneIn(10))
    return LLVMFuzzerMutate(data, size, maxSize);
  Files files(asText(data, size));
  if (caffemodel::Net net; !files.weights.empty() && mutator.oneIn(5) &&
                           net.ParseFromString(files.weights)) {
    mutator.mutate(net);
    if (!mutator.oneIn(8))
      walk(net, fitData);
    files.weights = net.SerializeAsString();
  } else {
    do
      mutator.mutate(files.text);
    while (mutator.oneIn(3));
  }
  return store(files.join(), data, maxSize);
}

size_t CaffeCodec::cross(std::string_view first, std::string_view second,
                         uint8_t *out, size_t maxSize, unsigned seed) const {
  Files files(first);
  Mutator(seed, layers).cross(files.text, Files(second).text);
  return store(files.join(), out, maxSize);
}

static const CaffeCodec &getCodec() {
  static const CaffeCodec codec;
  return codec;
}

TENON_FUZZ_MUTATOR(getCodec())

bool tenon::fuzz::tryInput(std::string_view bytes) {
  Files files(bytes);
  // A list ends where the sanitizer would notice a read, unlike a string.
  std::vector<char> text(files.text.begin(), files.text.end());
  return importBytes(
      "caffe", {text.data(), text.size()},
      files.weights.empty() ? "" : writeScratchFile("weights", files.weights));
}
