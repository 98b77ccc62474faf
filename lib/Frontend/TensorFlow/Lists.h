// TensorFlow's lists of tensors: a TensorList, or the flow of a TensorArray.
//
// A list is one tensor with its members along the first axis. While a model is
// imported, a marker stands for it, which is a scalar as TensorFlow's is.
//
// To write a member copies the whole list. So a loop that only writes to a list
// gets a journal in its place, which records the writes. The loop stacks those,
// and they are applied at once when it has ended.

#ifndef TENON_FRONTEND_TENSORFLOW_LISTS_H
#define TENON_FRONTEND_TENSORFLOW_LISTS_H

#include "Ops.h"

namespace tenon::tf_frontend {

/// Whether it is a list or a journal.
bool isList(Value value);
/// Whether it is a list of length 1.
bool hasOneMember(Value value);

struct List {
  /// `length` members of zeros. `shape` may have -1 for an unknown extent, and
  /// is absent if the rank is unknown.
  static List reserve(GraphBuilder &graph, Type element, const Extent &length,
                      const std::optional<Shape> &shape);
  static List of(TensorExpr members);
  /// Fails with no error for a journal, whose loop must then be built again.
  static FailureOr<List> open(GraphBuilder &graph, Value value);
  /// Null after an error.
  Value toValue() const;

  Extent getLength() const { return members.shape().front(); }
  Shape getMemberShape() const;
  /// Whether `isBlank` is true in every run.
  bool isAlwaysBlank() const;
  /// This list, where a blank one has taken members of `shape`.
  List withShape(ArrayRef<Extent> shape) const;

  TensorExpr members;
  /// A bool scalar: whether the members' shape is still unknown. Until it is,
  /// their unknown extents are 0.
  TensorExpr isBlank;
  /// If not, `members` has only its first axis.
  bool hasRank = true;
};

struct ListWrite {
  enum class Kind : uint8_t {
    Replace,
    /// An index beyond the end makes the list longer.
    Grow,
    Append
  };

  Kind kind;
  /// The new members, along the first axis.
  TensorExpr items;
  /// An int64 for each item, or null to append.
  TensorExpr indices;
};

/// The list or journal after the write. Null after an error, or as `open`
/// fails.
Value writeList(Value list, const ListWrite &write);

/// An empty journal.
Value startJournal(GraphBuilder &graph);
/// Whether something has asked for the members of a journal that began so.
bool wasOpened(Value start);
/// The writes that lead from `start` to `journal`, if only writes do.
std::optional<SmallVector<ListWrite>> readJournal(GraphBuilder &graph,
                                                  Value start, Value journal);

/// Gives an error if the imported `module` has a list where a tensor must be.
LogicalResult checkNoLists(ModuleOp module);

} // namespace tenon::tf_frontend

#endif // TENON_FRONTEND_TENSORFLOW_LISTS_H
