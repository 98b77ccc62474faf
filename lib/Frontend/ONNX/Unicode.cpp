// Reads the tables that write_unicode_tables.py generates.

#include "Unicode.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

Ranges onnx_frontend::getCategory(StringRef name) {
  struct Run {
    int first;
    std::array<char, 3> category;
  };
  static constexpr Run runs[] = {
#define CATEGORY(first, category) {first, {category}},
#include "UnicodeCategories.inc"
#undef CATEGORY
      {lastCodePoint + 1, {}}};
  Ranges ranges;
  for (auto [run, next] : llvm::zip(runs, llvm::drop_begin(runs))) {
    StringRef category = run.category.data();
    // RE2 puts the unassigned code points in no category.
    if (!name.empty() && category.starts_with(name) && category != "Cn")
      ranges.emplace_back(run.first, next.first - 1);
  }
  return ranges;
}

ArrayRef<CasedLetter> onnx_frontend::getCasedLetters() {
  static constexpr CasedLetter letters[] = {
#define CASE(point, lower, upper) {point, lower, upper},
#include "UnicodeCases.inc"
#undef CASE
  };
  return letters;
}
