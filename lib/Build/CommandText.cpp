// A path that the shell could misread never stands in a command's text. It
// comes from a variable.

#include "CommandText.h"

#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::build;
using llvm::StringRef;
using Paths = std::vector<std::string>;

/// The paths that "$NAME" or "$(NAME)" stands for.
static Result<Paths> lookUp(StringRef name, const CommandFiles &files) {
  if (name == "SRCS")
    return files.sources;
  if (name == "OUTS")
    return files.outputs;
  if (name == "RULEDIR")
    return Paths{std::string(outputFolder)};
  if (name == "@" || name == "<") {
    bool isOutput = name == "@";
    const Paths &paths = isOutput ? files.outputs : files.sources;
    if (paths.size() != 1)
      return Failure("$", name, " needs exactly one ",
                     isOutput ? "output" : "source", ", but there are ",
                     paths.size(), "; use $(", isOutput ? "OUTS" : "SRCS",
                     ") or $(location NAME)");
    return paths;
  }
  if (!name.consume_front("location "))
    return Failure("'cmd' has no variable '", name,
                   "'; for the shell's own $, write $$");
  auto found = files.named.find(name.trim().str());
  if (found == files.named.end())
    return Failure("'", name.trim(), "' is not among 'srcs' or 'outs'");
  return Paths{found->second};
}

/// `quote` is the mark that is open here, or 0.
static std::string spellPath(const std::string &path, char quote,
                             ShellCommand &command) {
  if (llvm::all_of(path, [](char c) {
        return llvm::isAlnum(c) || StringRef("_./+-").contains(c);
      }))
    return path;
  std::string name = joinText("TENON_PATH_", command.variables.size());
  command.variables[name] = path;
  // This form gives one word both within and without double quotes.
  std::string use = joinText("${", name, "+\"$", name, "\"}");
  return quote == '\'' ? "'" + use + "'" : use;
}

Result<> build::expandCommand(std::string_view script,
                              const CommandFiles &files,
                              ShellCommand &command) {
  constexpr size_t maxBytes = 100'000;
  char quote = 0;
  bool isEscaped = false;
  for (StringRef rest = script; !rest.empty();) {
    if (command.text.size() > maxBytes)
      return Failure("the command has more than ", maxBytes, " bytes");
    char c = rest.front();
    rest = rest.drop_front();
    bool wasEscaped = std::exchange(isEscaped, false);
    if (c != '$' || rest.consume_front("$")) {
      command.text += c;
      isEscaped = !wasEscaped && c == '\\' && quote != '\'';
      if (!wasEscaped && (c == '\'' || c == '"') && (!quote || quote == c))
        quote = quote ? '\0' : c;
      continue;
    }
    StringRef name = rest.take_front();
    if (name == "(") {
      size_t end = rest.find(')');
      if (end == StringRef::npos)
        return Failure("a '$(' in 'cmd' is never closed");
      name = rest.slice(1, end);
      rest = rest.drop_front(end + 1);
    } else {
      rest = rest.drop_front(name.size());
    }
    Result<Paths> paths = lookUp(name, files);
    if (!paths)
      return paths.failure();
    llvm::ListSeparator separator(" ");
    for (const std::string &path : *paths)
      command.text +=
          joinText(StringRef(separator), spellPath(path, quote, command));
  }
  return {};
}
