// The types of options, and how a value of each is stored. The command line,
// the Tenonfile's attributes and Python's keywords all follow from these types.
// Library TenonText, which needs no LLVM.

#ifndef TENON_SUPPORT_OPTIONS_H
#define TENON_SUPPORT_OPTIONS_H

#include "tenon/Support/Result.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

/// What one value of an option is.
enum class Kind : uint8_t {
  /// On or off. On the command line it takes no value.
  Switch,
  Integer,
  Text,
  /// One of a fixed set of words.
  Choice,
  /// A file or a folder that is read, and so an input of a build.
  InputPath,
  /// A file or a folder that is written.
  OutputPath,
  /// A library's path. A Tenonfile may name a target, and Python a `Plugin`.
  Plugin,
  /// As in 1x3xheight. A Tenonfile and Python may give a list of extents.
  Shape,
  /// MLIR's text for passes. A Tenonfile may give a list of such texts.
  Pipeline,
  /// A tensor file that becomes a constant. Python may give an array.
  Constant,
  /// A tensor file to run the model on. Python may give an array, and either
  /// language a list of maps, one for each sample.
  Sample
};

/// How many values one use of an option has.
enum class Form : uint8_t {
  Single,
  /// A,B,C
  List,
  /// NAME=VALUE, which is one entry of a dict in a Tenonfile or in Python.
  Map
};

struct OptionType {
  Kind kind;
  Form form = Form::Single;
  /// The range of an Integer.
  int64_t least = 0, most = 0;
  /// The words of a Choice.
  std::vector<std::string> choices;
};

/// An option's type, and what takes its value as the command line spells it. A
/// failure is wrong usage, and its message is shown after the option's name.
class FlagAction {
public:
  using Store = std::function<Result<>(std::string_view value)>;

  FlagAction(OptionType type, Store store)
      : type(std::move(type)), store(std::move(store)) {}

  const OptionType &getType() const { return type; }
  Result<> operator()(std::string_view value) const { return store(value); }

  /// The same, and then `next` if the value is taken.
  FlagAction then(std::function<void()> next) const;

private:
  OptionType type;
  Store store;
};

// The common actions. A variable must outlive its action.
FlagAction setTrue(bool &variable);
FlagAction setFalse(bool &variable);
FlagAction setInteger(int64_t &variable, int64_t least, int64_t most);
FlagAction setString(std::string &variable, Kind kind = Kind::Text);
FlagAction appendString(std::vector<std::string> &variable,
                        OptionType type = {Kind::Text});
FlagAction setList(std::vector<std::string> &variable);
FlagAction appendList(std::vector<std::string> &variable);

/// `choose` gets the index of the word that was given.
FlagAction chooseAmong(std::vector<std::string> words,
                       std::function<void(size_t)> choose);

template <typename T>
FlagAction setChoice(T &variable,
                     const std::vector<std::pair<std::string, T>> &choices) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto &[word, value] : choices)
    words.push_back(word);
  return chooseAmong(std::move(words), [&variable, choices](size_t index) {
    variable = choices[index].second;
  });
}

/// Splits "a,b" at commas. `\,` and `\=` stand for those characters.
std::vector<std::string> splitNames(std::string_view text);

struct Assignment {
  /// Absent if there is no "=" without a backslash before it.
  std::optional<std::string> name;
  std::string value;
};

/// Splits "NAME=VALUE". In the name, `\,` and `\=` stand for those characters.
Assignment splitAssignment(std::string_view text);

/// Spells a name so that those two give it back.
std::string escapeName(std::string_view name);

} // namespace tenon::cli

#endif // TENON_SUPPORT_OPTIONS_H
