// The options of plugins' passes, and their text in a pipeline.

#ifndef TENON_REGISTRY_PASSOPTIONS_H
#define TENON_REGISTRY_PASSOPTIONS_H

#include "tenon/Format/Attribute.h"
#include "tenon/Support/LLVM.h"
#include "tenon/Support/Result.h"

namespace tenon {

struct PassOption {
  /// The name, the type and the default. Neither a tensor nor an element type.
  PlainAttribute fallback;
  /// Whether its integer is written as `true` or `false`.
  bool isBool = false;
  std::string help;

  /// Such as "float" or "list of strings".
  StringRef getTypeName() const;
  /// The help, and the default as a pipeline would spell it.
  std::string describe() const;
};

/// Removes and returns the first element of a list. A separator does not count
/// within brackets or quotes.
StringRef takeElement(StringRef &list, StringRef separators = ",");

/// The text between the braces of "name{...}", or "" if there are none. Fails
/// for what could not be nested in another pipeline.
Result<StringRef> getOptionText(StringRef pass);

/// Reads text such as "threshold=0.5 names=a,b", and gives a value for each of
/// the `declared` options.
Result<std::vector<PlainAttribute>>
parsePassOptions(ArrayRef<PassOption> declared, StringRef text);

} // namespace tenon

#endif // TENON_REGISTRY_PASSOPTIONS_H
