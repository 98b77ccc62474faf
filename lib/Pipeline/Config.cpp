// Reads converter.cfg, an INI file with the one section [registry].

#include "tenon/Pipeline/Config.h"

#include "tenon/Support/Files.h"
#include "tenon/Support/Lines.h"
#include "tenon/Support/Nearest.h"
#include "tenon/Support/ReadObserver.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace tenon;

static constexpr size_t maxConfigBytes = 1 << 20;

/// The one of `names` that `word` spells in any letter case.
static Result<std::string> lookUp(StringRef word, StringRef kind,
                                  ArrayRef<StringRef> names) {
  StringRef nearest = findNearest(word, names);
  if (word.equals_insensitive(nearest))
    return nearest.str();
  return Failure("unknown ", kind.str(), " '", word.str(), "'; did you mean '",
                 nearest.str(), "'?\n  note: the choices are ",
                 llvm::join(names, ", "));
}

static StringRef unquote(StringRef text) {
  text = text.trim();
  for (char quote : {'"', '\''})
    if (text.size() >= 2 && text.front() == quote &&
        text.find(quote, 1) == text.size() - 1)
      return text.drop_front().drop_back().trim();
  return text;
}

static std::vector<std::string> splitList(StringRef text, char separator) {
  std::vector<std::string> items;
  for (StringRef item : llvm::split(text, separator))
    if (item = unquote(item); !item.empty())
      items.push_back(item.str());
  return items;
}

/// What is not beside the file is left for the loader to search for.
static std::string locatePlugin(const std::string &name, StringRef configPath) {
  SmallString<128> beside(llvm::sys::path::parent_path(configPath));
  llvm::sys::path::append(beside, name);
  ReadObserver::noteFile(std::string(beside));
  return llvm::sys::path::is_relative(name) &&
                 llvm::sys::fs::is_regular_file(beside)
             ? std::string(beside)
             : name;
}

namespace {
class ConfigReader {
public:
  explicit ConfigReader(StringRef path) : path(path) {}

  Result<> readLine(StringRef line, size_t number);

  ConverterConfig config;

private:
  Result<> set(StringRef key, StringRef value, size_t number);

  StringRef path;
  bool isInSection = false;
  llvm::StringSet<> seen;
};
} // namespace

Result<> ConfigReader::set(StringRef key, StringRef value, size_t number) {
  if (key == "plugin_path") {
    for (const std::string &name : splitList(value, ';'))
      config.plugins.push_back(locatePlugin(name, path));
  } else if (key == "fusion_blacklists") {
    config.blacklist = splitList(value, ',');
    config.blacklistLine = number;
  } else if (value.equals_insensitive("on")) {
    config.disableFusion = true;
  } else if (!value.empty() && !value.equals_insensitive("off")) {
    return Failure("disable_fusion must be on or off, but it is '", value.str(),
                   "'");
  }
  return {};
}

Result<> ConfigReader::readLine(StringRef line, size_t number) {
  if (line.contains('\0'))
    return Failure("there is a zero byte; save the file as UTF-8 text");
  // Text that is copied from a web page has no-break spaces.
  std::string plain =
      llvm::join(llvm::to_vector(llvm::split(line, "\xC2\xA0")), " ");
  line = StringRef(plain).split('#').first.trim();
  if (line.empty() || line.starts_with(";"))
    return {};
  if (line.starts_with("[") && line.ends_with("]")) {
    Result<std::string> section =
        lookUp(line.drop_front().drop_back().trim(), "section", {"registry"});
    isInSection = true;
    return section ? Result<>() : section.failure();
  }
  if (!line.contains('=')) {
    // This may be any file at all.
    std::string start;
    llvm::raw_string_ostream stream(start);
    llvm::printEscapedString(line.take_front(60), stream);
    return Failure("expected [registry] or KEY=VALUE, but found '", start, "'");
  }
  auto [name, value] = line.split('=');
  Result<std::string> key =
      lookUp(name.trim(), "key",
             {"plugin_path", "disable_fusion", "fusion_blacklists"});
  if (!key)
    return key.failure();
  if (!isInSection)
    return Failure("the line [registry] must come before ", *key);
  if (!seen.insert(*key).second)
    return Failure(*key, " is given more than once");
  if (value.count('"') % 2 != 0)
    return Failure(
        "a quote is not closed; '#' starts a comment within one too");
  return set(*key, unquote(value), number);
}

Result<ConverterConfig> ConverterConfig::read(const std::string &path) {
  Result<MappedBytes> file = MappedBytes::open(path);
  if (!file)
    return file.failure();
  StringRef text = file->view();
  if (text.size() > maxConfigBytes)
    return Failure("the file has more than ", maxConfigBytes >> 20,
                   " MiB, which is too much for a converter.cfg");
  std::string converted;
  if (ArrayRef bytes(file->data(), file->size());
      llvm::hasUTF16ByteOrderMark(bytes)) {
    if (!llvm::convertUTF16ToUTF8String(bytes, converted))
      return Failure("the file starts as UTF-16, but is not valid as such");
    text = converted;
  }
  text.consume_front("\xEF\xBB\xBF");

  ConfigReader reader(path);
  for (size_t number = 1; !text.empty(); ++number) {
    StringRef line = takeLine(text);
    if (Result<> read = reader.readLine(line, number); !read)
      return Failure("line ", number, ": ", read.message());
  }
  return std::move(reader.config);
}

void ConverterConfig::addPlugins(CompileOptions &options) const {
  options.plugins.insert(options.plugins.begin(), plugins.begin(),
                         plugins.end());
}

Result<> ConverterConfig::chooseFusions(CompileOptions &options,
                                        const Registry &registry) const {
  options.disableFusion |= disableFusion;
  if (options.disableFusion)
    return {};
  auto names =
      llvm::map_to_vector(registry.fusions.getVisible(),
                          [](auto *row) { return StringRef(row->key); });
  for (const std::string &word : blacklist) {
    Result<std::string> name = lookUp(word, "fusion", names);
    if (!name)
      return Failure("line ", blacklistLine, ": ", name.message());
    options.skip.push_back(*name);
  }
  return {};
}
