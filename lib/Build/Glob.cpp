// The function `glob`, which lists the files that match patterns.

#include "Project.h"

#include "llvm/ADT/StringExtras.h"

#include <filesystem>
#include <fnmatch.h>
#include <set>

using namespace tenon;
using namespace tenon::build;
using llvm::ArrayRef;
using llvm::StringRef;
namespace fs = std::filesystem;

/// Adds what matches `parts` in `folder`, which is empty or ends with "/".
static void addMatches(starlark::Heap &heap, const std::string &folder,
                       ArrayRef<StringRef> parts,
                       std::set<std::string> &found) {
  // Reading a folder takes about as long as this many steps.
  constexpr int folderSteps = 50;
  heap.spend(folderSteps);
  bool anyDepth = parts.front() == "**";
  if (anyDepth)
    addMatches(heap, folder,
               parts.size() > 1 ? parts.drop_front() : StringRef("*"), found);

  std::error_code error;
  std::string pattern = parts.front().str();
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    heap.spend(1);
    std::string name = entry->path().filename(), path = folder + name;
    if (path == outputFolder ||
        fnmatch(pattern.c_str(), name.c_str(), FNM_PERIOD) != 0)
      continue;
    std::error_code unreadable;
    if (!entry->is_directory(unreadable)) {
      if (parts.size() == 1 && entry->is_regular_file(unreadable))
        found.insert(path);
    } else if (anyDepth ? !entry->is_symlink(unreadable) : parts.size() > 1) {
      // `**` follows no link, which might lead back to where it is.
      addMatches(heap, path + "/", parts.drop_front(!anyDepth), found);
    }
  }
  if (error)
    starlark::fail("cannot list the folder './", folder,
                   "': ", error.message());
}

static std::set<std::string> expand(starlark::Heap &heap,
                                    const starlark::Value &patterns) {
  std::set<std::string> found;
  if (patterns.isNone())
    return found;
  for (const starlark::Value &item : patterns.getIf<starlark::String>()
                                         ? starlark::Values{patterns}
                                         : heap.getItems(patterns)) {
    const std::string &pattern = item.toString("a pattern");
    heap.spendOnText(pattern.size());
    auto parts = llvm::to_vector(llvm::split(pattern, '/'));
    llvm::erase(parts, ".");
    if (parts.empty() || parts.size() > starlark::maxNesting ||
        llvm::is_contained(parts, "") || llvm::is_contained(parts, ".."))
      starlark::fail("the pattern ", heap.repr(item),
                     " must name files within the Tenonfile's folder");
    addMatches(heap, "", parts, found);
  }
  return found;
}

starlark::Value build::glob(starlark::Call &call) {
  if (starlark::Value include = call.take("include"); !include.isNone())
    call.unnamed.insert(call.unnamed.begin(), include);
  if (starlark::Value exclude = call.take("exclude");
      !exclude.isNone() && !call.unnamed.empty())
    call.unnamed.push_back(exclude);
  call.expect(1, 2);
  std::set<std::string> excluded = expand(call.heap, call[1]);
  starlark::Values paths;
  for (const std::string &path : expand(call.heap, call[0]))
    if (!excluded.contains(path))
      paths.push_back(call.heap.makeString(path));
  return call.heap.makeList(std::move(paths));
}
