// Sequences, optionals and string tensors, as bundles of ordinary tensors.
//
// nn has no types for them. While a model is imported, one marker value stands
// for the tensors of a bundle. Ops read those tensors and never the marker, so
// it is gone once the import ends.

#ifndef TENON_FRONTEND_BUNDLE_H
#define TENON_FRONTEND_BUNDLE_H

#include "tenon/Dialect/NN/ControlFlow.h"

namespace tenon {

/// The format under which parsers that accept bundles are registered. A node
/// with a bundle among its inputs reaches no other parser.
inline std::string getBundleFormat(StringRef format) {
  return format.str() + "+bundles";
}

/// What is known of a value at compile time.
struct ValueKind {
  bool isOptional = false, isSequence = false;
  /// Strings are uint8 tensors with one more axis, along which each is padded
  /// with zeros.
  bool isText = false;
  /// Whether it holds no tensor in any run.
  bool isVacant = false;
  /// The element type, with the rank and the static extents that all of its
  /// tensors share.
  ShapedType tensor;
  /// If `tensor` has no rank, a bit for each that it may have, or 0 for any.
  uint64_t ranks = 0;
  /// A map, or a sequence of maps, is the two tensors that TENON_PART_KEYS and
  /// TENON_PART_VALUES describe. `tensor` is that of the values.
  bool isMap = false;

  bool operator==(const ValueKind &) const = default;
  /// The kind that covers both, if one does.
  std::optional<ValueKind> join(const ValueKind &other) const;
  /// For each of `Bundle::getParts`, its role in a model's signature.
  SmallVector<StringRef> getPartRoles() const;
  /// Such as "an optional sequence of float32".
  std::string describe() const;
};

/// A value of any kind, a plain tensor included.
struct Bundle {
  static Bundle of(Value value);
  /// A sequence of tensors that all have elements of the type `element`.
  static Bundle ofList(Type element, ArrayRef<Value> tensors);
  static Bundle ofText(Value bytes);
  /// The inverse of `getParts`. Consumes the front of `parts`.
  static Bundle fromParts(const ValueKind &kind, ArrayRef<Value> &parts);

  /// Null if one of the tensors is.
  Value toValue(nn::GraphBuilder &graph) const;
  /// The tensors of a value of the kind `as`, which covers this one's. They are
  /// whether it is present, if `as` is optional, and then the tensor itself or
  /// the shapes and elements of a sequence.
  SmallVector<Value> getParts(nn::GraphBuilder &graph,
                              const ValueKind &as) const;
  /// What an optional holds. Ends the run with `message` if it is empty.
  FailureOr<Bundle> unwrap(nn::GraphBuilder &graph, const Twine &message) const;

  ValueKind kind;
  /// For an optional, a bool scalar.
  Value present;
  /// Whether `tensors` are the members of a sequence. If not, a sequence is an
  /// int64 matrix with a row of extents for each member, padded with -1, and
  /// then one list of all their elements.
  bool isList = false;
  SmallVector<Value> tensors;
};

inline bool isBundle(Value value) {
  return value && !isa<TensorType>(value.getType());
}

/// The bytes of constant strings. Null after an error.
Value makeTextBytes(nn::GraphBuilder &graph, ArrayRef<int64_t> shape,
                    ArrayRef<StringRef> strings);

/// As `nn::buildIf`, but results may be bundles, or differ in rank. If the ops
/// of one branch reject their operands, that is a warning, and an error in a
/// run that takes it.
FailureOr<SmallVector<Value>> buildBundleIf(nn::GraphBuilder &graph,
                                            Value condition,
                                            nn::BranchBody thenBody,
                                            nn::BranchBody elseBody);

/// Whether a loop with these limits, which may be null, runs in every run.
bool surelyStartsLoop(Value tripCount, Value condition);

/// As `nn::buildLoop`, but carried values may be bundles, or change their rank.
/// Any tensor may be one whose rank a run decides.
FailureOr<SmallVector<Value>> buildBundleLoop(nn::GraphBuilder &graph,
                                              Value tripCount, Value condition,
                                              ArrayRef<Value> initial,
                                              nn::LoopBody body);

} // namespace tenon

#endif // TENON_FRONTEND_BUNDLE_H
