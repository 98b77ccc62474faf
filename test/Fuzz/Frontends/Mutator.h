// Changes a model's structure, since changed bytes seldom still parse.

#ifndef TENON_TEST_FUZZ_FRONTENDS_MUTATOR_H
#define TENON_TEST_FUZZ_FRONTENDS_MUTATOR_H

#include "google/protobuf/message.h"

#include <functional>
#include <random>
#include <span>

// The programs that only replay inputs lack this, and never call it.
// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t *data, size_t size,
                                                 size_t maxSize);

namespace tenon::fuzz {

using google::protobuf::Message;

inline std::string_view asText(const uint8_t *data, size_t size) {
  return {reinterpret_cast<const char *>(data), size};
}

/// Copies `bytes` to `out` and gives their number, or 0 if they do not fit.
size_t store(std::string_view bytes, uint8_t *out, size_t maxSize);

/// Calls `visit` on a message and on all that it holds.
void walk(Message &root, const std::function<void(Message &)> &visit);

/// Repeats or cuts `data` to fit a shape, unless that is large or negative.
void fitToShape(std::string &data, std::span<const int64_t> shape,
                int64_t elementBytes);

class Mutator {
public:
  /// `opNames` replace the values of the fields that hold a node's op.
  Mutator(unsigned seed, std::span<const std::string> opNames)
      : random(seed), opNames(opNames) {}

  size_t below(size_t limit) { return random() % limit; }
  bool oneIn(size_t count) { return below(count) == 0; }
  template <typename List>
  decltype(auto) pick(List &&list) {
    return list[below(std::size(list))];
  }

  /// Changes, adds or removes a few fields at any depth.
  void mutate(Message &root);
  /// Copies a field from somewhere in `donor` into a message of the same type.
  void cross(Message &root, Message &donor);
  /// The same two for text, by words and lines.
  void mutate(std::string &text);
  void cross(std::string &text, std::string_view donor);

private:
  struct Site;
  std::vector<Site> findSites(Message &root);
  void changeValue(const Site &site, std::span<const Site> all);
  void changeText(std::string &text, const Site &site,
                  std::span<const Site> all);
  void mutateOnce(Message &root);
  int64_t changeInteger(int64_t value);
  double changeFloat(double value);

  std::mt19937 random;
  std::span<const std::string> opNames;
};

/// How a target turns bytes into a message and back.
struct Codec {
  const Message &prototype;
  std::span<const std::string> opNames;
  /// False if the bytes are no model.
  std::function<bool(std::string_view, Message &)> read =
      [](std::string_view bytes, Message &model) {
        return model.ParseFromString(bytes);
      };
  /// May first mend what a change has put at odds, such as a shape and data.
  std::function<std::string(Message &, Mutator &)> write;

  /// libFuzzer's two hooks. One mutation in ten is its own, of bytes.
  size_t mutate(uint8_t *data, size_t size, size_t maxSize,
                unsigned seed) const;
  size_t cross(std::string_view first, std::string_view second, uint8_t *out,
               size_t maxSize, unsigned seed) const;
};

} // namespace tenon::fuzz

/// Gives libFuzzer the hooks of an object with Codec's `mutate` and `cross`.
#define TENON_FUZZ_MUTATOR(codec)                                              \
  extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,        \
                                            size_t maxSize, unsigned seed) {   \
    return (codec).mutate(data, size, maxSize, seed);                          \
  }                                                                            \
  extern "C" size_t LLVMFuzzerCustomCrossOver(                                 \
      const uint8_t *first, size_t firstSize, const uint8_t *second,           \
      size_t secondSize, uint8_t *out, size_t maxSize, unsigned seed) {        \
    return (codec).cross(tenon::fuzz::asText(first, firstSize),                \
                         tenon::fuzz::asText(second, secondSize), out,         \
                         maxSize, seed);                                       \
  }

#endif // TENON_TEST_FUZZ_FRONTENDS_MUTATOR_H
