// A step of the build that prints a format's reference page of supported ops.

#include "Caffe/Layer.h"
#include "ONNX/Page.h"
#include "TFLite/Ops.h"
#include "TensorFlow/Ops.h"

#include <map>

using namespace tenon;

/// The text of the other columns, by the op's name.
using Rows = std::map<StringRef, std::string>;

static void printPage(StringRef title, StringRef remark, StringRef columns,
                      const Rows &rows) {
  llvm::outs() << "# " << title << "\n\nThe build generates this page."
               << remark << "\n\n| " << columns << " |\n|";
  for (size_t i = 0; i <= columns.count('|'); ++i)
    llvm::outs() << "---|";
  llvm::outs() << "\n";
  for (const auto &[op, text] : rows)
    llvm::outs() << "| `" << op << "` | " << text << " |\n";
}

static void printCaffe() {
  Rows rows;
  for (const auto &layer : caffe_frontend::getLayers())
    rows[layer.type] = layer.limits;
  printPage("Caffe layers", "", "Layer | Limits", rows);
}

static void printTFLite() {
  Rows rows;
  for (const auto &op : tflite_frontend::getAllOps())
    rows[op.opType] =
        ((op.domain.empty() ? "built-in" : op.domain) + " | " + op.limits)
            .str();
  printPage("TFLite ops",
            " A `STABLEHLO_COMPOSITE` is read as its decomposition.",
            "Op | Kind | Limits", rows);
}

static void printTensorFlow() {
  // The reader itself takes these.
  Rows rows{{"Const", "No strings."},
            {"PartitionedCall", ""},
            {"Placeholder", ""},
            {"PlaceholderV2", ""},
            {"StatefulPartitionedCall", ""}};
  for (const auto &op : tf_frontend::getAllOps())
    rows[op.opType] = op.limits;
  printPage("TensorFlow ops",
            " An input that gives an axis must be known at compile time.",
            "Op | Limits", rows);
}

int main(int argc, char **argv) {
  auto *print = llvm::StringSwitch<void (*)()>(argc == 2 ? argv[1] : "")
                    .Case("caffe-layers", printCaffe)
                    .Case("onnx-ops", onnx_frontend::printPage)
                    .Case("tensorflow-ops", printTensorFlow)
                    .Case("tflite-ops", printTFLite)
                    .Default(nullptr);
  if (!print) {
    llvm::errs() << "usage: tenon-op-page PAGE\n";
    return 2;
  }
  print();
}
