// Feeds the Tenonfile's interpreter with mutations of sample files. The same
// seed gives the same inputs, and the latest one is kept in LAST.
//
//   tenon-mutate-tenonfile SEED RUNS LAST SAMPLE...

#include "Build/Language/Interpreter.h"
#include "tenon/CommandLine/Flags.h"

#include <fstream>
#include <iostream>
#include <random>

using namespace tenon;

namespace {

/// All that a run prints, and then its error.
struct Transcript {
  std::string printed, error;
  bool operator==(const Transcript &) const = default;
};

Transcript interpret(const std::string &text) {
  Transcript transcript;
  auto read = [&](const std::string &path) -> Result<std::string> {
    if (path == "Tenonfile")
      return text;
    return std::string("items = [1]\ndef add(x): items.append(x)\n");
  };
  auto print = [&](const std::string &line) { transcript.printed += line; };
  starlark::Interpreter interpreter({read, print, {}, /*maxSteps=*/20'000});
  if (Result<> ran = interpreter.run("Tenonfile"); !ran)
    transcript.error = ran.message();
  return transcript;
}

std::string toWindows(const std::string &text) {
  std::string converted =
      text.starts_with("\xEF\xBB\xBF") ? "" : "\xEF\xBB\xBF";
  for (char c : text) {
    if (c == '\n' && !converted.ends_with('\r'))
      converted += '\r';
    converted += c;
  }
  return converted;
}

using Words = std::vector<std::string>;

/// Words, strings and numbers stay whole, so that many mutants still parse.
Words splitWords(const std::string &text) {
  auto inWord = [](uint8_t c) { return std::isalnum(c) || c == '_'; };
  Words words;
  for (size_t at = 0, end = 1; at < text.size(); at = end++) {
    if (text[at] == '"')
      end = std::min(text.find_first_of("\"\n", end), text.size() - 1) + 1;
    while (inWord(text[at]) && end < text.size() && inWord(text[end]))
      ++end;
    words.push_back(text.substr(at, end - at));
  }
  return words;
}

class Mutator {
public:
  explicit Mutator(uint64_t seed) : random(seed) {}

  /// A sample is a run of lines between empty ones.
  void addSamples(const char *path) {
    std::ifstream file(path);
    std::string sample;
    for (std::string line; std::getline(file, line) || !sample.empty();
         line.clear()) {
      if (line.empty() && !sample.empty())
        samples.push_back(splitWords(std::exchange(sample, {})));
      else if (!line.empty() && line[0] != '#')
        sample += line + "\n";
    }
  }

  bool hasSamples() const { return !samples.empty(); }

  std::string next() {
    Words words = pick(samples);
    for (size_t count = 1 + random() % 3; count > 0; --count)
      mutate(words);
    std::string text;
    for (const std::string &word : words)
      text += word;
    return text;
  }

private:
  template <typename T>
  const T &pick(const std::vector<T> &items) {
    return items[random() % items.size()];
  }

  void mutate(Words &words) {
    static const Words extremes = {"9223372036854775807",
                                   "(-9223372036854775807 - 1)",
                                   "-1",
                                   "0",
                                   "1e308",
                                   "float('nan')",
                                   "None",
                                   "''",
                                   "'\\u754c'[1:]",
                                   "[]",
                                   "()",
                                   "{}",
                                   "range(1 << 62)",
                                   "len"};
    auto isLiteral = [](const std::string &word) {
      return word[0] == '"' || (word[0] >= '0' && word[0] <= '9');
    };
    size_t at = random() % words.size();
    switch (random() % 8) {
    case 0:
      words[at] = "";
      break;
    case 1:
      words[at] += static_cast<char>(random());
      break;
    case 2:
      words[at] = pick(pick(samples));
      break;
    case 3: {
      std::string word = words[at];
      words.insert(words.begin() + at, random() % 2000, word);
      break;
    }
    default:
      while (at + 1 < words.size() && !isLiteral(words[at]))
        ++at;
      words[at] = pick(extremes);
    }
  }

  std::mt19937_64 random;
  std::vector<Words> samples;
};

} // namespace

int main(int argc, char **argv) {
  Mutator mutator(argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 0);
  for (int i = 4; i < argc; ++i)
    mutator.addSamples(argv[i]);
  if (!mutator.hasSamples()) {
    std::cerr << "usage: tenon-mutate-tenonfile SEED RUNS LAST SAMPLE...\n";
    return cli::exitUsage;
  }
  int64_t runs = std::strtoll(argv[2], nullptr, 10), accepted = 0;
  for (int64_t run = 0; run < runs; ++run) {
    std::string text = mutator.next();
    std::ofstream(argv[3], std::ios::binary) << text;
    Transcript transcript = interpret(text);
    accepted += transcript.error.empty();
    if (!transcript.error.empty() &&
        (transcript.error.find(": error: ") == std::string::npos ||
         transcript.error.find('^') == std::string::npos))
      return cli::reportError(argv[3], "an error has no place");
    if (transcript != interpret(toWindows(text)))
      return cli::reportError(argv[3], "CRLF and a BOM change the result");
  }
  std::cout << accepted << " accepted, " << runs - accepted << " refused\n";
}
