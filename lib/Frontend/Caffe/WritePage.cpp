// Prints the reference page of the Caffe layers.

#include "Layer.h"

using namespace tenon::caffe_frontend;

int main() {
  llvm::outs() << "# Caffe layers\n\n| Layer | Limits |\n|---|---|\n";
  for (const LayerEntry &entry : getLayers())
    llvm::outs() << "| " << entry.type << " | " << entry.limits << " |\n";
}
