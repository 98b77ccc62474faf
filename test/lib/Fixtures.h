// Scratch folders, input files and a small model for the unit tests.

#ifndef TENON_TEST_UNIT_FIXTURES_H
#define TENON_TEST_UNIT_FIXTURES_H

#include "tenon/Format/ModelWriter.h"
#include "tenon/Runtime/Core/Processor.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <gtest/gtest.h>
#include <stdexcept>

#define EXPECT_HAS(text, part)                                                 \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, std::string(text))

namespace tenon::test {

template <typename T>
T valueOf(Result<T> result) {
  if (!result)
    throw std::runtime_error(result.message());
  return std::move(*result);
}

template <typename T>
std::string errorOf(const Result<T> &result) {
  return result ? "no error" : result.message();
}

inline std::string contentsOf(const std::string &path) {
  return std::string(valueOf(MappedBytes::open(path)).view());
}

inline std::string inputPath(const std::string &name) {
  return TENON_TEST_INPUTS "/" + name;
}

template <typename T>
std::vector<T> elementsOf(std::span<const char> bytes) {
  std::vector<T> elements(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<char *>(elements.data()));
  return elements;
}

class Scratch {
public:
  Scratch() : folder(testing::TempDir() + "tenon test-XXXXXX") {
    if (!mkdtemp(folder.data()))
      throw std::runtime_error("cannot create " + folder);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::string path(const std::string &name) const {
    return folder + "/" + name;
  }
  std::string write(const std::string &name, std::string_view bytes) const {
    valueOf(writeFile(path(name), bytes));
    return path(name);
  }
  ptrdiff_t count(const std::string &name = "") const {
    return std::distance(std::filesystem::directory_iterator(path(name)), {});
  }

private:
  std::string folder;
};

/// `code` names a shared object that CMakeLists.txt builds.
inline Executable makeExecutable(const std::string &code) {
  static constexpr float table[] = {10, 20, 30, 40};
  std::string bytes = contentsOf(inputPath(code + ".so"));
  return {.target = code,
          .architecture = core::hostArchitecture(),
          .code = {bytes.begin(), bytes.end()},
          .weights = {{64, {reinterpret_cast<const char *>(table), 16}}},
          .weightBytes = 100,
          .kernels = {{"look_up", "cpu", 0, {"gather \"1\""}},
                      {"combine", "cpu", 1, {"mul", "add"}}},
          .arenaFormula = "4 * rows"};
}

/// The model of Inputs/LookupModel.c, as "double" or "triple".
inline CompiledModel lookupModel(const std::string &code = "double") {
  return {.inputs = {{"x", "float32", {{-1, "rows"}, {2}}},
                     {"index", "int64", {{-1, "rows"}}}},
          .outputs = {{"y", "float32", {{-1, "rows"}, {2}}},
                      {"count", "int64", {}}},
          .ops = {{"add", 1}, {"gather", 2}},
          .fusions = {{"bias", 3}},
          .options = "pipeline",
          .executables = {makeExecutable(code)}};
}

} // namespace tenon::test

#endif // TENON_TEST_UNIT_FIXTURES_H
