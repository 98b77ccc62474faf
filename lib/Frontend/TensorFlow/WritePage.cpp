// A step of the build that prints the reference page of the supported ops.

#include "Ops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

int main() {
  std::map<StringRef, StringRef> limits{{"Const", "No strings."},
                                        {"PartitionedCall", ""},
                                        {"Placeholder", ""},
                                        {"PlaceholderV2", ""},
                                        {"StatefulPartitionedCall", ""}};
  for (const OpEntry &op : getAllOps())
    limits[op.opType] = op.limits;
  llvm::outs() << "# TensorFlow ops\n\nThe build generates this page. An input "
                  "that gives an axis must be known at compile time.\n\n"
                  "| Op | Limits |\n|---|---|\n";
  for (auto [op, text] : limits)
    llvm::outs() << "| `" << op << "` | " << text << " |\n";
}
