// The last gate: a plan before a pass, against the plan after it.

#include "Gate.h"

#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Support/Origin.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace tenon;

PlanSnapshot::Record::Record(Operation *op)
    : op(op), parent(op->getParentOp()), operands(op->getOperands()),
      name(op->getName()), loc(op->getLoc()), node(describeNode(op)),
      types(op->getResultTypes()) {
  NamedAttrList kept(op->getAttrDictionary());
  if (auto kernel = dyn_cast<plan::KernelOp>(op))
    kept.erase(kernel.getStreamAttrName());
  attributes = kept.getDictionary(op->getContext());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(types, block.getArgumentTypes());
  if (auto constant = dyn_cast<nn::ConstantOp>(op)) {
    ArrayRef<char> bytes = nn::getBytes(constant.getValue());
    dataHash = llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
    if (StringRef tensor = getTensorName(constant); !tensor.empty())
      node = ("constant '" + tensor + "'").str();
  }
}

static std::string show(Attribute attribute) {
  if (!attribute)
    return "nothing";
  constexpr size_t longest = 60;
  std::string text = llvm::formatv("{0}", attribute);
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

Result<> PlanSnapshot::Record::checkUnchanged(const Record &now) const {
  if (name != now.name)
    return Failure(
        llvm::formatv("its op '{0}' became '{1}'", name, now.name).str());
  if (parent != now.parent)
    return Failure("it was moved");
  if (operands != now.operands)
    return Failure("its operands changed");
  if (dataHash != now.dataHash)
    return Failure("its data changed");
  for (DictionaryAttr side : {attributes, now.attributes})
    for (NamedAttribute entry : side) {
      Attribute before = attributes.get(entry.getName());
      Attribute after = now.attributes.get(entry.getName());
      if (before != after)
        return Failure(
            llvm::formatv("its attribute '{0}' changed from {1} to {2}",
                          entry.getName().getValue(), show(before), show(after))
                .str());
    }
  for (auto [before, after] : llvm::zip(types, now.types))
    if (before != after)
      return Failure("a type changed from " + nn::describeType(before) +
                     " to " + nn::describeType(after));
  if (types.size() != now.types.size())
    return Failure("the number of its values changed");
  if (loc != now.loc)
    return Failure("its source location changed");
  return {};
}

PlanSnapshot::PlanSnapshot(ModuleOp module) {
  module->walk<WalkOrder::PreOrder>(
      [&](Operation *op) { records.emplace_back(op); });
}

CheckResult PlanSnapshot::compare(ModuleOp module) const {
  const std::vector<Record> now = PlanSnapshot(module).records;
  auto complain = [](const Record &record, const std::string &change) {
    return Violation{record.loc, record.node +
                                     ": only stream numbers may change, but " +
                                     change};
  };
  auto lacks = [](ArrayRef<Record> list, const Record &wanted) {
    return llvm::none_of(
        list, [&](const Record &record) { return record.op == wanted.op; });
  };

  size_t i = 0;
  for (; i < records.size() && i < now.size() && records[i].op == now[i].op;
       ++i)
    if (Result<> same = records[i].checkUnchanged(now[i]); !same)
      return complain(records[i], same.message());
  if (i < records.size() && lacks(now, records[i]))
    return complain(records[i], "it was erased");
  if (i == now.size())
    return {};
  if (lacks(records, now[i]))
    return complain(now[i], "it was added");
  return complain(now[i], "it was moved before " + records[i].node);
}
