// An attribute of a custom op as plain data, on its way from the compiler
// through the .tenon file to a kernel.

#ifndef TENON_FORMAT_ATTRIBUTE_H
#define TENON_FORMAT_ATTRIBUTE_H

#include <cstdint>
#include <string>
#include <vector>

namespace tenon {

struct PlainAttribute {
  std::string name;
  /// A TenonAttributeKind.
  int32_t kind = 0;
  /// For a tensor: its TenonDataType, then its shape.
  std::vector<int64_t> ints;
  std::vector<double> floats;
  /// For a tensor: one string, with its bytes.
  std::vector<std::string> strings;
};

} // namespace tenon

#endif // TENON_FORMAT_ATTRIBUTE_H
