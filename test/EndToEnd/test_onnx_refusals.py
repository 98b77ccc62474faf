"""Nodes that are invalid or not supported, and what the user is told of each."""

import pytest
from harness import tool

MODEL = """
<ir_version: 10, opset_import: ["" : {opset}]>
g (float[2, 3] x, float[n, 1] dynamic, float[1, 4, 8, 8] image, float[3] list,
   float[2, 4, 3, 3] w, int64[1] late, int64[n] long, int32[2, 2] ints, bool flag)
  => (float y)
<int64[1] zero = {{0}}, int64[1] minus = {{-2}}, int64[2] zeros = {{0, 0}},
 int64[3] three = {{2, 3, 0}}, int64[2] open = {{-1, -1}}, int64 none = {{0}}>
{{ [it] {node} }}
"""

# fmt: off
CASES = [
    (21, "y = Add(x)", "it is not valid in opset 21"),
    (21, "y = Relu<alpha = 1.0>(x)", "Unrecognized attribute: alpha"),
    (21, "y = Softmax<axis = 1.0>(x)", "Mismatched attribute type"),
    (21, "y = Concat(x, x)", "'axis' is missing"),
    (21, 'y = Concat<axis = 0>(x, "", x)', "input 1 is missing"),
    (21, 'y = ConstantOfShape<value = string[1] {"a"}>(zeros)', "must be a tensor"),
    (21, "y = Add(x, image)", "broadcast"),
    (21, "y = Add(x, late)", "int64"),
    (6, "y = Add<broadcast = 1, axis = 1>(x, x)", "cannot start at axis 1"),
    (21, "y = Reciprocal(ints)", "must hold floats, but is int32"),
    (21, "y = Clip(x, list)", "'list' must have one element"),
    (21, "y = PRelu(list, x)", "'x' is 2x3, which does not broadcast to 3"),
    (21, 'y = Gelu<approximate = "fast">(x)', "must be 'none' or 'tanh'"),
    (21, "y = Cast<to = 14>(x)", "the type complex64 is not supported"),
    (21, "y = Cast<to = 99>(x)", "the type number 99 is not supported"),
    (21, "y = Constant()", "it must have one value, but has 0"),
    (21, "y = ConstantOfShape<value = float[2] {1, 2}>(zero)", "must have one element"),
    (21, "y = Expand(x, minus)", "'shape' may not be negative, but has -2"),
    (21, "y = Range(none, none, none)", "'delta' may not be 0"),
    (21, "y = Reshape(x, list)", "but 'list' is float32 3"),
    (21, "y = Reshape(x, three)", "the 0 in the new shape copies axis 2"),
    (21, "y = Reshape(x, open)", "at most one extent may be -1"),
    (21, "y = Flatten<axis = 3>(x)", "axis 3 is out of range for rank 2"),
    (21, "y = Squeeze(x, zero)", "axis 0 must have the extent 1"),
    (21, "y = Unsqueeze(x, zeros)", "axis 0 is given twice"),
    (21, "y = Transpose<perm = [0, 0]>(x)", "must name each axis once"),
    (21, "y = Slice(x, zero, zero, zero, zero)", "a step may not be 0"),
    (21, "y = Slice(x, zero, zeros)", "must have one length, but have 1, 2, 1 and 1"),
    (21, "y = Slice(x, three, three)", "'starts' has 3 values, but the input has rank 2"),
    (13, "y, z = Split(list)", "the extent 3, which the 2 parts do not add up to"),
    (21, "y, z = Split(x, three)", "'split' has 3 values, but the node has 2 outputs"),
    (21, "y, z = Split<num_outputs = 3>(x)", "'num_outputs' is 3, but the node has 2"),
    (21, "y, z = Split<num_outputs = 2>(x, zeros)", "only one of"),
    (21, "y = Pad(x, zeros)", "'pads' must have 4 values, but has 2"),
    (21, 'y = Pad<mode = "mirror">(list, zeros)', "'mode' must be constant, edge,"),
    (21, "y = ReduceSum<keepdims = 0>(x, long)", "of fixed length, but 'long' is"),
    (21, 'y = BitShift<direction = "UP">(ints, ints)', "must be LEFT or RIGHT"),
    (21, "y = Tile(x, zero)", "'repeats' must have 2 values, but has 1"),
    (21, "y = Trilu(list)", "must hold matrices"),
    (21, "y = EyeLike(list)", "must be a matrix"),
    (21, "y = OneHot(ints, none, list)", "the values has the extent 3, but needs 2"),
    (21, "y = GatherElements(x, zero)", "must have the input's rank of 2"),
    (21, "y = GatherElements(x, x)", "expected integers, but the element type is float32"),
    (21, "y = GatherND(x, three)", "the indices address 3 axes"),
    (21, "y = GatherND(x, long)", "a last axis of fixed extent"),
    (21, "y = GatherND<batch_dims = 2>(x, ints)", "'batch_dims' must be between 0 and 1"),
    (21, "y = ScatterND(x, ints, x)", "'x' must be 2, but is 2x3"),
    (21, 'y = ScatterElements<reduction = "or">(ints, ints, ints)', "'reduction' must be"),
    (24, "y = TensorScatter(x, x)", "may not be the batch axis"),
    (21, "y = ReverseSequence<time_axis = 1>(x, zeros)", "0 and 1 in some order"),
    (9, "y, z = TopK<k = 4>(x)", "'k' is 4, but the axis has only 3"),
    (21, "y = Compress(x, flag)", "the condition must be a list"),
    (21, "y = CumSum(list, minus)", "axis -2 is out of range for rank 1"),
    (21, "y = LpNormalization<p = 3>(x)", "'p' must be 1 or 2"),
    (21, "y = GroupNormalization<num_groups = 2>(x, list, list)", "3 channels do not divide"),
    (21, "y = InstanceNormalization(image, list, list)", "the scale has the extent 3"),
    (21, "y = LRN<size = 0>(image)", "'size' must be between 1 and"),
    (21, "y = SoftmaxCrossEntropyLoss(x, three)", "the target has the extent 3, but needs 2"),
    (21, "y = Multinomial<sample_size = -1>(x)", "'sample_size' may not be negative"),
    (21, "y = RandomNormalLike(ints)", "must hold floats, but would be int32"),
    (21, "y = RandomUniform<shape = [-1]>()", "'shape' may not be negative"),
    (21, "y = GlobalMaxPool(list)", "needs a batch and a channel axis"),
    (21, "y = LayerNormalization<stash_type = 16>(x, list)", "the stash type bfloat16"),
    (21, "y = MatMul(x, none)", "rank"),
    (21, "y = Gemm(x, list)", "'list' must be a matrix"),
    (21, "y = Gemm<transB = 1>(x, x, list)", "'list' is 3, which does not broadcast to 2x2"),
    (21, "y = Gemm<alpha = 0.5>(ints, ints)", "'alpha' is supported only as a whole number"),
    (21, "y = Conv(x, x)", "needs a batch, a channel and a spatial axis"),
    (21, "y = Conv(image, x)", "the weights must have the input's rank of 4"),
    (21, "y = Conv<group = 2>(image, w)", "channels"),
    (21, "y = Conv<kernel_shape = [3, 5]>(image, w)", "'kernel_shape' is 3x5"),
    (21, "y = Conv<strides = [1]>(image, w)", "'strides' must have 2 values"),
    (21, "y = Conv<dilations = [1, 0]>(image, w)", "'dilations' must be between 1 and"),
    (21, 'y = Conv<auto_pad = "SAME">(image, w)', "'auto_pad' must be NOTSET"),
    (21, 'y = Conv<auto_pad = "VALID", pads = [1, 1, 1, 1]>(image, w)', "contradicts"),
]
# fmt: on


@pytest.mark.parametrize(("opset", "node", "message"), CASES)
def test_refusal(tmp_path, opset, node, message):
    path = tmp_path / "model.onnxtxt"
    path.write_text(MODEL.format(opset=opset, node=node))
    stderr = tool("tenon-translate", path, status=1).stderr
    assert stderr.startswith(f"{path}: error: node 'it' (")
    assert stderr.count("error:") == 1
    assert message in stderr
