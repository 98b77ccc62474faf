// A node in Caffe's terms, and the tables of the layers that Tenon reads.

#ifndef TENON_FRONTEND_CAFFE_LAYER_H
#define TENON_FRONTEND_CAFFE_LAYER_H

#include "Delegate.h"
#include "tenon/Dialect/NN/Algorithms.h"

namespace tenon::caffe_frontend {
using nn::Extent;
using nn::GraphBuilder;
using nn::Shape;
using nn::TensorExpr;

class Layer;

struct LayerEntry {
  StringRef type;
  /// The message that holds its options, less "_param".
  StringRef options;
  /// Gives the first top, or null after an error.
  Value (*build)(Layer &);
  /// The least rank of the first bottom, and the least number of bottoms.
  size_t minRank = 0, minBottoms = 1;
  /// For the reference page.
  StringRef limits = "";
};

/// A getter that fails reports the layer's first error and gives a harmless
/// value: one in range, or a null tensor.
class Layer {
public:
  static LogicalResult parse(Node &node, const LayerEntry &entry);

  /// Gives a null value.
  Value fail(const Twine &message);
  bool hasFailed() const { return isFailed; }

  size_t getNumBottoms() const { return node.getNumInputs(); }
  TensorExpr getBottom(size_t index = 0) {
    return {graph, node.getInput(index)};
  }
  /// For a layer with several tops. Gives `value`.
  Value setTop(size_t index, Value value);
  /// The next of the layer's blobs, which must have `shape` but for leading 1s.
  TensorExpr takeBlob(ArrayRef<Extent> shape);
  TensorExpr makeList(ArrayRef<float> values);

  bool has(const Twine &name) const { return node.hasAttribute(getPath(name)); }
  void ignore(const Twine &name) { node.ignoreAttribute(getPath(name)); }
  /// Each is rounded to float32, as Caffe stores it.
  SmallVector<float> getFloats(const Twine &name);
  float getFloat(const Twine &name, std::optional<float> fallback = {});
  SmallVector<int64_t> getInts(const Twine &name, int64_t least);
  int64_t getInt(const Twine &name, int64_t least,
                 std::optional<int64_t> fallback = {});
  bool getFlag(const Twine &name, bool fallback) {
    return getInt(name, 0, fallback) != 0;
  }
  /// An axis of the first bottom, counted from the front.
  size_t getAxis(int64_t fallback, StringRef name = "axis");
  /// An enumerator, by name or by number. `first` is the first one's number.
  StringRef getChoice(StringRef name, ArrayRef<StringRef> choices,
                      StringRef fallback, int64_t first = 0);

  Node &node;
  GraphBuilder &graph;

private:
  Layer(Node &node, StringRef options)
      : node(node), graph(node.getGraph()), options(options) {}
  std::string getPath(const Twine &name) const {
    return (options + "_param." + name).str();
  }
  template <typename T>
  T getOnly(const Twine &name, ArrayRef<T> values, std::optional<T> fallback,
            T harmless);

  StringRef options;
  size_t blobsTaken = 0;
  bool isFailed = false;
};

/// The attribute that holds one of a layer's blobs.
std::string getBlobName(size_t index);
ElementsAttr makeFloats(Builder &builder, ArrayRef<int64_t> shape,
                        ArrayRef<float> values);
/// The axes from `first` to the last of `x`.
SmallVector<int64_t> getAxesFrom(size_t first, const TensorExpr &x);

std::vector<LayerEntry> getDetectionLayers();
std::vector<LayerEntry> getLearnedLayers();
std::vector<LayerEntry> getMathLayers();
std::vector<LayerEntry> getShapeLayers();
std::vector<LayerEntry> getWindowLayers();
/// All of those, sorted by type.
ArrayRef<LayerEntry> getLayers();

} // namespace tenon::caffe_frontend

#endif // TENON_FRONTEND_CAFFE_LAYER_H
