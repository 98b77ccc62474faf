// The ml dialect: the steps of classical machine learning and of text handling.

#ifndef TENON_ML_OPS_TD
#define TENON_ML_OPS_TD

include "tenon/Dialect/NN/NNBase.td"

def ML_Dialect : Dialect {
  let name = "ml";
  let cppNamespace = "::tenon::ml";
  let summary = "Lookups, distances, decision trees and operations on text";
  let description = [{
    These ops take a number of steps that depends on each item, or would need far
    more memory as a formula of `nn` ops.

    A *text* is a uint8 matrix with one UTF-8 string in each row, padded with zeros.
    A byte that is not valid UTF-8 counts as one character. A *range table* maps
    code points to values: it is an int64 matrix whose rows are the first code
    point of a range and its value. The ranges rise from 0, and the search is
    fastest if each ASCII character has its own. A table that breaks an op's rules
    gives wrong results, but is never read out of bounds.
  }];
  let dependentDialects = ["::tenon::nn::NNDialect"];
}

class ML_Op<string mnemonic, string text, string element>
    : Op<ML_Dialect, mnemonic, [Pure, DeclareOpInterfaceMethods<NN_PlainLowering>,
         DeclareOpInterfaceMethods<NN_ShapeRule, ["inferElementType"]>]> {
  let summary = text;
  let results = (outs NN_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let extraClassDefinition = [{
    ::mlir::Type $cppClass::inferElementType() { return }] # element # [{; }
  }];
}

defvar ML_Bytes = "::mlir::Builder(getContext()).getIntegerType(8, false)";
defvar ML_Int64 = "::mlir::Builder(getContext()).getI64Type()";
defvar ML_LikeFirst = "::mlir::getElementTypeOrSelf((*this)->getOperand(0))";

//===----------------------------------------------------------------------===//
// FeatureOps.cpp
//===----------------------------------------------------------------------===//

def ML_LookupOp : ML_Op<"lookup", "Looks up each row in a hash table", ML_Int64> {
  let description = [{
    A key is a row of the integer matrix `items`, up to its first zero. `elements`
    holds the table's keys one after another, ordered by bucket. Row `i` of
    `entries` is where key `i` starts there, and its value. One more row holds the
    end of the last key, and the value for an item that is not found. `buckets`
    lists the first entry of each bucket, and then the number of keys.
    `tenon/Dialect/ML/KeyHash.h` defines a key's bucket.
  }];
  let arguments = (ins NN_Tensor:$items, NN_Tensor:$elements, NN_Tensor:$entries,
                       NN_Tensor:$buckets);
}

def ML_MurmurHashOp : ML_Op<"murmur_hash", "MurmurHash3_x86_32 of each row of bytes, as uint32",
    "::mlir::Builder(getContext()).getIntegerType(32, false)"> {
  let description = "With `padded`, a row ends at its first zero.";
  let arguments = (ins NN_Tensor:$bytes, I64Attr:$seed, UnitAttr:$padded);
}

def ML_SquaredDistanceOp : ML_Op<"squared_distance",
    "The squared Euclidean distance from each row of `lhs` to each row of `rhs`", ML_LikeFirst> {
  let description = "It sums squared differences, so it is accurate for points that are close.";
  let arguments = (ins NN_Tensor:$lhs, NN_Tensor:$rhs);
}

//===----------------------------------------------------------------------===//
// TreeOps.cpp
//===----------------------------------------------------------------------===//

def ML_WalkTreesOp : ML_Op<"walk_trees", "The leaf that each sample reaches in each tree, as int32",
    "::mlir::Builder(getContext()).getI32Type()"> {
  let description = [{
    `samples` and `thresholds` are float64. Each vertex has a threshold, and a row of
    the int32 matrix `vertices`: its feature, and then the next vertex if that is less
    than the threshold, equal, greater or NaN. A leaf is its own successor. The walk
    from each of `roots` takes at most `depth` steps. The result is `[trees, samples]`.
  }];
  let arguments = (ins NN_Tensor:$samples, NN_Tensor:$vertices, NN_Tensor:$thresholds,
                       NN_Tensor:$roots, I64Attr:$depth);
}

def ML_TallyOp : ML_Op<"tally", "Combines the votes of each sample's leaves, in float64",
    "::mlir::Builder(getContext()).getF64Type()"> {
  let description = [{
    `leaves` is a result of `ml.walk_trees`. The votes of vertex `i` are those from
    `starts[i]` up to `starts[i + 1]`, and each has an entry of `targets` and of
    `weights`. The result is `[samples, num_targets]`. A target with no vote has the
    identity of `combine`.
  }];
  let arguments = (ins NN_Tensor:$leaves, NN_Tensor:$starts, NN_Tensor:$targets, NN_Tensor:$weights,
                       I64Attr:$num_targets, NN_Choice<NN_Combiner, [NN_Sum, NN_Max, NN_Min]>:$combine);
}

//===----------------------------------------------------------------------===//
// TextOps.cpp
//===----------------------------------------------------------------------===//

def ML_RecodeOp : ML_Op<"recode", "Replaces each character of a text", ML_Bytes> {
  let description = [{
    The range table `offsets` says what to add to each code point. `shape` holds
    the result's width, at which a longer string is cut.
  }];
  let arguments = (ins NN_Tensor:$text, NN_Tensor:$offsets, NN_ExtentsAttr:$shape);
}

def ML_MatchOp : ML_Op<"match", "Marks the leftmost-longest matches of a DFA in a text", ML_Bytes> {
  let description = [{
    The result is 1 at the first byte of a match, 2 at its other bytes, and 0
    elsewhere. Matches do not overlap. One of fewer than `min_characters` is passed
    over, and an empty one marks the character after it. Each run of bytes between
    zeros is a string of its own.

    The range table `classes` gives each character's column of `transitions`, where
    the code point 0 stands for either end of a string. An entry is twice the next
    state, plus 1 if a match ends before that character. State 0 ends the search.
    Its row holds the state in which a search starts, by the byte before it.
  }];
  let arguments = (ins NN_Tensor:$text, NN_Tensor:$classes, NN_Tensor:$transitions,
                       I64Attr:$min_characters);
}

def ML_MeasureMatchesOp : ML_Op<"measure_matches",
    "For each row of marks, the number of matches and the bytes of the longest", ML_Int64> {
  let arguments = (ins NN_Tensor:$marks);
}

def ML_ExtractMatchesOp : ML_Op<"extract_matches", "The marked matches of each string", ML_Bytes> {
  let description = [{
    The result is `[strings, matches, bytes]`, padded with zeros. `shape` holds its
    last two extents, beyond which nothing is kept.
  }];
  let arguments = (ins NN_Tensor:$text, NN_Tensor:$marks, NN_ExtentsAttr:$shape);
}

#endif // TENON_ML_OPS_TD
