// The language's values, and the operations on them.

#ifndef TENON_LIB_BUILD_LANGUAGE_VALUE_H
#define TENON_LIB_BUILD_LANGUAGE_VALUE_H

#include "Syntax.h"

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

namespace tenon::starlark {

struct Object {
  virtual ~Object() = default;
  /// Throws if the object may not change now.
  void checkMutable() const;

  bool frozen = false;
  /// The loops that are running over it.
  int loops = 0;
};

struct String;
struct List;
struct Dict;
struct Range;
struct Function;
struct Struct;
struct Scope;
struct Call;

/// None by default. A Heap owns what it points to.
struct Value {
  template <typename T>
  T *getIf() const {
    T *const *pointer = std::get_if<T *>(&state);
    return pointer ? *pointer : nullptr;
  }
  bool isNone() const { return state.index() == 0; }
  const bool *getBool() const { return std::get_if<bool>(&state); }
  const int64_t *getInt() const { return std::get_if<int64_t>(&state); }
  /// An int or a float.
  std::optional<double> getNumber() const;

  /// As `type()` gives it.
  std::string_view getType() const;
  bool isTrue() const;

  /// These throw for a value of another type, and call it `what`.
  int64_t toInt(std::string_view what) const;
  const std::string &toString(std::string_view what) const;
  [[noreturn]] void failType(std::string_view what,
                             std::string_view wanted) const;

  std::variant<std::monostate, bool, int64_t, double, String *, List *, Dict *,
               Range *, Function *, Struct *>
      state;
};

using Values = std::vector<Value>;

struct String : Object {
  std::string text;
};

struct List : Object {
  Values items;
  bool isTuple = false;
};

struct Dict : Object {
  using Entries = std::list<std::pair<Value, Value>>;
  /// In the order of insertion.
  Entries entries;
  /// By `Heap::encodeKey`.
  std::unordered_map<std::string, Entries::iterator> index;
};

struct Range : Object {
  int64_t start = 0, stop = 0, step = 1, size = 0;

  Value at(int64_t index) const {
    return {static_cast<int64_t>(start + __int128{index} * step)};
  }
};

/// Named fields, which never change. Only the host makes one.
struct Struct : Object {
  std::map<std::string, Value, std::less<>> fields;
};

using Native = std::function<Value(Call &)>;

struct Function : Object {
  std::string_view name;
  /// Set for a built-in function, and with `receiver` for a method.
  const Native *native = nullptr;
  Value receiver;
  /// Set for a `def` or `lambda`.
  const Node *node = nullptr;
  Scope *outer = nullptr;
  /// One for each parameter.
  std::vector<std::optional<Value>> defaults;
};

struct Scope : Object {
  Scope *outer = nullptr;
  std::vector<std::optional<Value>> variables;
};

/// Owns every value until the evaluation is over, and counts its steps. Making,
/// copying and comparing cost steps by size, so one limit bounds both the time
/// and the memory.
class Heap {
public:
  static constexpr int64_t defaultMaxSteps = 10'000'000;
  static constexpr size_t bytesPerStep = 16;

  explicit Heap(int64_t maxSteps) : maxSteps(maxSteps), stepsLeft(maxSteps) {}

  void spend(__int128 steps);
  void spendOnText(__int128 bytes) { spend(bytes / bytesPerStep + 1); }

  template <typename T>
  T *make() {
    spendOnText(sizeof(T));
    return static_cast<T *>(objects.emplace_back(new T).get());
  }
  Value makeString(std::string_view text);
  Value makeList(Values items, bool isTuple = false);
  Value makeTuple(Values items) { return makeList(std::move(items), true); }
  Value makeRange(__int128 start, __int128 stop, __int128 step);

  /// `freezeSince(getMark())` freezes what was made between the two calls.
  size_t getMark() const { return objects.size(); }
  void freezeSince(size_t mark);
  /// Nothing older may point to what this frees.
  void freeSince(size_t mark) { objects.resize(mark); }
  /// Starts the count of steps anew.
  void allow(int64_t steps) { stepsLeft = steps; }

  /// Equal for equal values. Throws for one that cannot be a key.
  std::string encodeKey(const Value &key, int depth = 0);
  Value *find(Dict &dict, const Value &key);
  void insert(Dict &dict, const Value &key, const Value &value);
  std::optional<Value> erase(Dict &dict, const Value &key);
  /// Inserts the entries of a dict, or a sequence of pairs.
  void update(Dict &dict, const Value &pairs);
  void extend(List &list, const Value &sequence);
  [[noreturn]] void failMissingKey(const Dict &dict, const Value &key);

  /// Stops early if `visit` returns false.
  void iterate(const Value &sequence, const std::function<bool(Value)> &visit);
  Values getItems(const Value &sequence);
  static int64_t getLength(const Value &value);

  bool equal(const Value &a, const Value &b, int depth = 0);
  /// Negative, zero or positive.
  int compare(const Value &a, const Value &b, int depth = 0);
  std::string repr(const Value &value, int depth = 0);
  std::string str(const Value &value);

  Value unary(std::string_view sign, const Value &operand);
  Value binary(std::string_view sign, const Value &a, const Value &b);
  /// As `binary`, but `+=` on a list and `|=` on a dict change it in place.
  Value inPlace(std::string_view sign, const Value &a, const Value &b);
  Value getElement(const Value &container, const Value &index);
  void setElement(const Value &container, const Value &index, Value element);
  Value slice(const Value &sequence, const Value &start, const Value &stop,
              const Value &step);
  /// `format % arguments`.
  std::string interpolate(std::string_view format, const Value &arguments);

private:
  bool contains(const Value &container, const Value &item);
  std::optional<Value> repeat(const Value &sequence, const Value &times);

  int64_t maxSteps, stepsLeft;
  std::vector<std::unique_ptr<Object>> objects;
};

/// Checks an index, which counts from the end if it is negative.
int64_t checkIndex(const Value &index, int64_t size);
/// A bound of `[start:stop]`, moved into the range from 0 to `size`.
int64_t clampBound(const Value &bound, int64_t size, int64_t ifNone);
/// Throws if the number does not fit in 64 bits.
int64_t narrow(__int128 number);
int64_t truncate(double number);
std::string formatFloat(double number);
/// As `find`, but in linear time for any text.
size_t findText(std::string_view text, std::string_view part, size_t from = 0);

} // namespace tenon::starlark

#endif // TENON_LIB_BUILD_LANGUAGE_VALUE_H
