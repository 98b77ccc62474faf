// Turns a view into Starlark values, and reports what a gate makes of it.

#include "Gates.h"

#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::build;
namespace json = llvm::json;
using llvm::StringRef;
using starlark::Heap;

/// An object becomes a struct, unless it is a field that holds counts by name.
static starlark::Value convert(Heap &heap, const json::Value &value,
                               StringRef field = "") {
  if (std::optional<int64_t> number = value.getAsInteger())
    return {*number};
  if (std::optional<StringRef> text = value.getAsString())
    return heap.makeString(*text);
  if (const json::Array *array = value.getAsArray()) {
    starlark::Values items;
    for (const json::Value &item : *array)
      items.push_back(convert(heap, item));
    return heap.makeList(std::move(items));
  }
  const json::Object *object = value.getAsObject();
  if (!object)
    return {};
  auto *record = heap.make<starlark::Struct>();
  for (const auto &[key, item] : *object)
    record->fields[key.str()] = convert(heap, item, key);
  if (!llvm::is_contained({"devices", "emitters", "ops"}, field))
    return {record};
  auto *dict = heap.make<starlark::Dict>();
  for (const auto &[key, count] : record->fields)
    heap.insert(*dict, heap.makeString(key), count);
  return {dict};
}

Result<> build::checkGates(starlark::Interpreter &interpreter,
                           const Target &model, const Facts &views,
                           bool isFinished) {
  std::vector<std::string> reports;
  for (const auto &[gate, stage] : model.gates) {
    std::string subject =
        joinText("gate '", gate->name, "' ",
                 stage.empty() ? "on" : "at stage '" + stage + "' of",
                 " model '", model.name, "'");
    auto found = views.find(stage);
    json::Value parsed =
        llvm::expectedToOptional(
            json::parse(found == views.end() ? "[]" : found->second))
            .value_or(nullptr);
    const json::Array *targets = parsed.getAsArray();
    if (!targets || targets->empty()) {
      if (isFinished)
        reports.push_back(gate->trace.describe(
            subject + ": no target of the model has that stage"));
      continue;
    }
    for (const json::Value &view : *targets) {
      std::string prefix = subject;
      if (const json::Object *fields = view.getAsObject();
          fields && targets->size() > 1)
        prefix += joinText(" for ", fields->getString("target").value_or(""));
      Result<> passed = interpreter.check(
          gate->check, gate->trace,
          [&](Heap &heap) { return convert(heap, view); }, prefix + ": ");
      if (!passed) {
        reports.push_back(passed.message());
        break;
      }
    }
  }
  return reports.empty() ? Result<>() : Failure(llvm::join(reports, "\n"));
}
