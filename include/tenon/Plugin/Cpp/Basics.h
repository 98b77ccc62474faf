// Part of tenon/Plugin.h: errors, extents, tensors and attributes.

#ifndef TENON_PLUGIN_CPP_BASICS_H
#define TENON_PLUGIN_CPP_BASICS_H

#include "tenon/Plugin/Interface.h"

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tenon::plugin {

/// To fail, throw this or any other exception. Tenon adds the plugin's name,
/// and the node's or the pass's, to the message.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool condition, std::string_view message) {
  if (!condition)
    throw Error(std::string(message));
}

namespace detail {

/// Unwinds a callback after a failure that Tenon already knows of.
struct Failed {};

using Api = TenonCompilerApi;

template <auto Function, typename... Arguments>
auto call(TenonScope *scope, Arguments... arguments) {
  require(scope != nullptr, "a null value or op was used");
  auto function = scope->api->*Function;
  if constexpr (std::is_void_v<decltype(function(scope, arguments...))>) {
    function(scope, arguments...);
    if (scope->failed)
      throw Failed();
  } else {
    auto result = function(scope, arguments...);
    if (scope->failed)
      throw Failed();
    return result;
  }
}

/// Exceptions must not cross the C interface.
template <typename Host, typename Body>
void guard(Host *host, void (*fail)(Host *, const char *), Body body) noexcept {
  try {
    body();
  } catch (const std::exception &exception) {
    fail(host, exception.what());
  } catch (...) {
    // After `Failed` this is a second failure, which Tenon drops.
    fail(host, "it threw an exception that is not a std::exception");
  }
}

inline std::string_view getText(TenonScope *scope, TenonText which,
                                int64_t handle = 0) {
  TenonString text = call<&Api::getText>(scope, which, handle);
  return {text.data, text.size};
}

/// Wraps each element of an array from Tenon.
template <typename T, typename Raw>
std::vector<T> wrapAll(TenonScope *scope, const Raw *raw, size_t count) {
  std::vector<T> list;
  list.reserve(count);
  for (size_t i = 0; i < count; ++i)
    list.emplace_back(scope, raw[i]);
  return list;
}

template <typename T>
auto unwrapAll(const std::vector<T> &list) {
  std::vector<decltype(list[0].raw())> raw;
  raw.reserve(list.size());
  for (const T &element : list)
    raw.push_back(element.raw());
  return raw;
}

template <typename T>
inline constexpr bool isVector = false;
template <typename T>
inline constexpr bool isVector<std::vector<T>> = true;

} // namespace detail

//===----------------------------------------------------------------------===//
// Extents
//===----------------------------------------------------------------------===//

/// A number, or an expression of sizes that only a run knows.
class Extent {
public:
  Extent() = default;
  template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
  Extent(T value) : extent{static_cast<int64_t>(value), 0} {}
  Extent(TenonScope *scope, TenonExtent raw) : scope(scope), extent(raw) {}

  bool isStatic() const { return !extent.handle; }
  /// Throws unless it is static.
  int64_t value() const {
    if (!isStatic())
      throw Error("the extent " + str() + " must be known at compile time");
    return extent.value;
  }
  std::string str() const {
    return isStatic() ? std::to_string(extent.value)
                      : std::string(detail::getText(scope, TENON_EXTENT_TEXT,
                                                    extent.handle));
  }
  TenonExtent raw() const { return extent; }

  friend Extent operator+(Extent a, Extent b) {
    return a.combine(TENON_EXTENT_ADD, b);
  }
  friend Extent operator-(Extent a, Extent b) {
    return a.combine(TENON_EXTENT_SUBTRACT, b);
  }
  friend Extent operator*(Extent a, Extent b) {
    return a.combine(TENON_EXTENT_MULTIPLY, b);
  }
  /// Rounds down. The divisor must be positive.
  friend Extent operator/(Extent a, Extent b) {
    return a.combine(TENON_EXTENT_DIVIDE, b);
  }
  friend Extent min(Extent a, Extent b) {
    return a.combine(TENON_EXTENT_MIN, b);
  }
  friend Extent max(Extent a, Extent b) {
    return a.combine(TENON_EXTENT_MAX, b);
  }
  /// Whether the two are equal in every run.
  friend bool operator==(Extent a, Extent b) {
    return a.extent.handle == b.extent.handle &&
           a.extent.value == b.extent.value;
  }
  friend bool operator!=(Extent a, Extent b) { return !(a == b); }

private:
  Extent combine(TenonExtentOperation operation, Extent other) const {
    if (TenonScope *host = scope ? scope : other.scope)
      return {host, detail::call<&detail::Api::combineExtents>(
                        host, operation, extent, other.extent)};
    int64_t a = extent.value, b = other.extent.value, result = 0;
    bool overflows = false;
    if (operation == TENON_EXTENT_ADD) {
      overflows = __builtin_add_overflow(a, b, &result);
    } else if (operation == TENON_EXTENT_SUBTRACT) {
      overflows = __builtin_sub_overflow(a, b, &result);
    } else if (operation == TENON_EXTENT_MULTIPLY) {
      overflows = __builtin_mul_overflow(a, b, &result);
    } else if (operation == TENON_EXTENT_DIVIDE) {
      require(b > 0, "an extent's divisor must be positive");
      result = a / b - (a % b < 0);
    } else {
      result = (a < b) == (operation == TENON_EXTENT_MIN) ? a : b;
    }
    require(!overflows, "an extent or size is too large to represent");
    return result;
  }

  TenonScope *scope = nullptr;
  TenonExtent extent{};
};

using Shape = std::vector<Extent>;

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// TENON_FLOAT32, TENON_INT64 and so on.
using DType = TenonDataType;

template <typename T>
constexpr DType dtypeOf() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  bool isSigned = std::is_signed_v<T>;
  if (std::is_same_v<T, bool>)
    return TENON_BOOL;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? TENON_FLOAT32 : TENON_FLOAT64;
  if (sizeof(T) == 1)
    return isSigned ? TENON_INT8 : TENON_UINT8;
  if (sizeof(T) == 2)
    return isSigned ? TENON_INT16 : TENON_UINT16;
  if (sizeof(T) == 4)
    return isSigned ? TENON_INT32 : TENON_UINT32;
  return isSigned ? TENON_INT64 : TENON_UINT64;
}

/// Calls `body` with a zero of the C++ type for `dtype`, which must be an
/// integer type, float32 or float64.
template <typename Body>
void withNumberType(DType dtype, Body body) {
  auto tryEach = [&](auto... zeros) {
    return ((dtypeOf<decltype(zeros)>() == dtype && (body(zeros), true)) ||
            ...);
  };
  require(tryEach(float(), double(), int8_t(), int16_t(), int32_t(), int64_t(),
                  uint8_t(), uint16_t(), uint32_t(), uint64_t()),
          "the element type must be float32, float64 or an integer type of 8 "
          "to 64 bits");
}

/// Dense, row-major elements, which it does not own.
class Tensor {
public:
  Tensor(DType dtype, std::vector<int64_t> shape, const void *data)
      : type(dtype), extents(std::move(shape)), elements(data) {}
  template <typename T>
  Tensor(std::vector<int64_t> shape, const std::vector<T> &values)
      : Tensor(dtypeOf<T>(), std::move(shape), values.data()) {
    require(static_cast<size_t>(size()) == values.size(),
            "a tensor's shape does not fit its number of values");
  }
  explicit Tensor(const TenonTensor &raw)
      : Tensor(static_cast<DType>(raw.dtype), {raw.shape, raw.shape + raw.rank},
               raw.data) {}

  DType dtype() const { return type; }
  const std::vector<int64_t> &shape() const { return extents; }
  /// The number of elements.
  int64_t size() const {
    Extent count = 1;
    for (int64_t extent : extents)
      count = count * extent;
    return count.value();
  }
  /// Throws unless T is the element type. `data<void>()` suits any.
  template <typename T>
  const T *data() const {
    if constexpr (!std::is_void_v<T>)
      require(type == dtypeOf<T>(),
              "a tensor does not have the element type that is asked for");
    return static_cast<const T *>(elements);
  }
  template <typename T>
  std::vector<T> toVector() const {
    return {data<T>(), data<T>() + size()};
  }
  TenonTensor raw() const {
    return {type, static_cast<int32_t>(extents.size()), extents.data(),
            elements};
  }

private:
  DType type;
  std::vector<int64_t> extents;
  const void *elements;
};

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

/// A name with a bool, number, string, DType or Tensor, or with a list of
/// numbers, strings or extents, as in {"axis", 1} or {"shape", {batch, -1}}.
class Attribute {
public:
  template <typename T>
  Attribute(std::string name, const T &value)
      : storage(std::make_shared<Storage>()) {
    storage->name = std::move(name);
    attribute = {storage->name.c_str(), 0, 1, nullptr};
    if constexpr (std::is_base_of_v<Tensor, T>) {
      storage->ints = value.shape();
      storage->tensor = value.raw();
      storage->tensor.shape = storage->ints.data();
      attribute.kind = TENON_ATTRIBUTE_TENSOR;
      attribute.data = &storage->tensor;
    } else if constexpr (detail::isVector<T>) {
      store<typename T::value_type>(value, /*isList=*/true);
    } else {
      using Element = std::decay_t<const T>;
      static_assert(!std::is_same_v<Element, Extent>, "extents come in lists");
      store<Element>(std::vector<Element>{value}, /*isList=*/false);
    }
  }
  template <typename T>
  Attribute(std::string name, std::initializer_list<T> values)
      : Attribute(std::move(name), std::vector<T>(values)) {}
  Attribute(std::string name, std::initializer_list<Extent> values)
      : Attribute(std::move(name), Shape(values)) {}
  Attribute(TenonScope *scope, TenonAttribute raw)
      : scope(scope), attribute(raw) {}

  std::string name() const { return attribute.name; }
  TenonAttribute raw() const { return attribute; }

  /// Throws if it is of another kind. An integer also counts as a float.
  template <typename T>
  T as() const {
    if constexpr (std::is_same_v<T, Tensor>) {
      expect(attribute.kind == TENON_ATTRIBUTE_TENSOR, "a tensor");
      return Tensor(at<TenonTensor>(0));
    } else if constexpr (detail::isVector<T>) {
      expect(isList(), "a list");
      T list;
      list.reserve(attribute.count);
      for (size_t i = 0; i < attribute.count; ++i)
        list.push_back(read<typename T::value_type>(i));
      return list;
    } else {
      expect(!isList(), "one value, not a list");
      return read<T>(0);
    }
  }

private:
  struct Storage {
    std::string name;
    std::vector<int64_t> ints;
    std::vector<double> floats;
    std::vector<std::string> strings;
    std::vector<TenonString> views;
    std::vector<TenonExtent> extents;
    TenonTensor tensor;
  };

  template <typename T>
  void store(const std::vector<T> &values, bool isList) {
    auto point = [&](TenonAttributeKind one, TenonAttributeKind many,
                     const void *data) {
      attribute = {attribute.name, isList ? many : one, values.size(), data};
    };
    Storage &own = *storage;
    if constexpr (std::is_same_v<T, Extent>) {
      own.extents = detail::unwrapAll(values);
      point(TENON_ATTRIBUTE_EXTENTS, TENON_ATTRIBUTE_EXTENTS,
            own.extents.data());
    } else if constexpr (std::is_floating_point_v<T>) {
      own.floats.assign(values.begin(), values.end());
      point(TENON_ATTRIBUTE_FLOAT, TENON_ATTRIBUTE_FLOATS, own.floats.data());
    } else if constexpr (std::is_integral_v<T> || std::is_same_v<T, DType>) {
      own.ints.assign(values.begin(), values.end());
      point(std::is_integral_v<T> ? TENON_ATTRIBUTE_INT : TENON_ATTRIBUTE_TYPE,
            TENON_ATTRIBUTE_INTS, own.ints.data());
    } else {
      own.strings.assign(values.begin(), values.end());
      for (const std::string &text : own.strings)
        own.views.push_back({text.data(), text.size()});
      point(TENON_ATTRIBUTE_STRING, TENON_ATTRIBUTE_STRINGS, own.views.data());
    }
  }

  template <typename T>
  T read(size_t index) const {
    if constexpr (std::is_same_v<T, std::string>) {
      expect(is(TENON_ATTRIBUTE_STRING, TENON_ATTRIBUTE_STRINGS), "a string");
      return {at<TenonString>(index).data, at<TenonString>(index).size};
    } else if constexpr (std::is_same_v<T, Extent>) {
      return attribute.kind == TENON_ATTRIBUTE_EXTENTS
                 ? Extent(scope, at<TenonExtent>(index))
                 : Extent(read<int64_t>(index));
    } else if constexpr (std::is_same_v<T, DType>) {
      expect(is(TENON_ATTRIBUTE_TYPE, TENON_ATTRIBUTE_INT), "an element type");
      return static_cast<DType>(at<int64_t>(index));
    } else if constexpr (std::is_floating_point_v<T>) {
      if (is(TENON_ATTRIBUTE_INT, TENON_ATTRIBUTE_INTS))
        return static_cast<T>(at<int64_t>(index));
      expect(is(TENON_ATTRIBUTE_FLOAT, TENON_ATTRIBUTE_FLOATS), "a float");
      return static_cast<T>(at<double>(index));
    } else {
      static_assert(std::is_integral_v<T>, "no attribute has this type");
      bool isExtent = attribute.kind == TENON_ATTRIBUTE_EXTENTS;
      expect(isExtent || is(TENON_ATTRIBUTE_INT, TENON_ATTRIBUTE_INTS),
             "an integer");
      int64_t value =
          isExtent ? read<Extent>(index).value() : at<int64_t>(index);
      expect(static_cast<int64_t>(static_cast<T>(value)) == value &&
                 (std::is_signed_v<T> || value >= 0),
             "within the range of the type that it is read as");
      return static_cast<T>(value);
    }
  }

  template <typename T>
  const T &at(size_t index) const {
    return static_cast<const T *>(attribute.data)[index];
  }
  bool is(TenonAttributeKind one, TenonAttributeKind other) const {
    return attribute.kind == one || attribute.kind == other;
  }
  bool isList() const {
    return is(TENON_ATTRIBUTE_INTS, TENON_ATTRIBUTE_FLOATS) ||
           is(TENON_ATTRIBUTE_STRINGS, TENON_ATTRIBUTE_EXTENTS);
  }
  void expect(bool holds, const char *kind) const {
    if (!holds)
      throw Error("the attribute '" + name() + "' must be " + kind);
  }

  TenonScope *scope = nullptr;
  /// Null if Tenon owns the data.
  std::shared_ptr<Storage> storage;
  TenonAttribute attribute;
};

using AttributeList = std::vector<Attribute>;

/// The attributes of a node, an op or a kernel.
class Attributes {
public:
  Attributes(TenonScope *scope, TenonOp op) : scope(scope), op(op) {}
  explicit Attributes(const TenonKernelCall *kernel) : kernel(kernel) {}

  /// Throws if it is missing.
  template <typename T>
  T attr(const std::string &name) const {
    const TenonAttribute *found = find(name);
    if (!found)
      throw Error("the attribute '" + name + "' is missing");
    return Attribute(scope, *found).as<T>();
  }
  template <typename T>
  T attr(const std::string &name, T fallback) const {
    const TenonAttribute *found = find(name);
    return found ? Attribute(scope, *found).as<T>() : std::move(fallback);
  }
  std::string attr(const std::string &name, const char *fallback) const {
    return attr<std::string>(name, fallback);
  }
  bool hasAttr(const std::string &name) const { return find(name); }
  AttributeList attrs() const {
    size_t count = kernel ? kernel->attributeCount : 0;
    const TenonAttribute *all =
        kernel ? kernel->attributes
               : detail::call<&detail::Api::getAttributes>(scope, op, &count);
    return detail::wrapAll<Attribute>(scope, all, count);
  }

protected:
  TenonScope *scope = nullptr;
  TenonOp op = 0;

private:
  const TenonAttribute *find(const std::string &name) const {
    if (!kernel)
      return detail::call<&detail::Api::findAttribute>(scope, op, name.c_str());
    for (size_t i = 0; i < kernel->attributeCount; ++i)
      if (name == kernel->attributes[i].name)
        return &kernel->attributes[i];
    return nullptr;
  }

  const TenonKernelCall *kernel = nullptr;
};

} // namespace tenon::plugin

#endif // TENON_PLUGIN_CPP_BASICS_H
