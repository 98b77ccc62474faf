// What the typed builders infer, fold and refuse.

#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Dialect/NN/NN.h"

#include <gtest/gtest.h>

using namespace tenon;
using namespace tenon::nn;

namespace {

class TypedBuilder : public testing::Test {
protected:
  TypedBuilder() {
    context.loadDialect<NNDialect>();
    builder.setInsertionPointToEnd(&block);
  }

  Value addInput(ArrayRef<Extent> shape) {
    return block.addArgument(getTensorType(shape, builder.getF32Type()),
                             graph.getLoc());
  }

  static std::string describe(Value value) {
    return value ? formatShape(getShape(value)) : "null";
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::vector<std::string> errors;
  ScopedDiagnosticHandler handler{
      &context, [this](Diagnostic &found) { errors.push_back(found.str()); }};
  Block block;
  OpBuilder builder{&context};
  GraphBuilder graph{builder, builder.getUnknownLoc()};
};

TEST_F(TypedBuilder, InfersAndFolds) {
  Value x = addInput({2, 1}), y = addInput({3});
  EXPECT_EQ(describe(graph.create<AddOp>(x, y)), "2x3");
  Extent length = Extent::symbol("n");
  EXPECT_TRUE(getShape(graph.create<IotaOp>(length)) == Shape{length});
  EXPECT_EQ(graph.create<ReshapeOp>(x, Shape{2, 1}), x);
  EXPECT_TRUE(graph.createOp<ReshapeOp>(x, Shape{2, 1}));
  EXPECT_TRUE(errors.empty());
}

TEST_F(TypedBuilder, TellsAFailedOperandFromAnAbsentOne) {
  Value x = addInput({2, 3}), w = addInput({3, 4}), bias = addInput({4});
  EXPECT_FALSE(graph.create<MatMulOp>(x, w, Value()));
  EXPECT_FALSE(graph.create<MatMulOp>(x, w, std::optional(Value())));
  EXPECT_FALSE(graph.create<ConcatOp>(x, SmallVector<Value>{x, Value()}, 0));
  EXPECT_TRUE(block.empty());
  EXPECT_TRUE(errors.empty());

  EXPECT_FALSE(graph.createOp<MatMulOp>(x, w, std::nullopt).getBias());
  EXPECT_FALSE(graph.createOp<MatMulOp>(x, w, ifPresent({})).getBias());
  EXPECT_EQ(graph.createOp<MatMulOp>(x, w, ifPresent(bias)).getBias(), bias);
}

TEST_F(TypedBuilder, ReportsOneErrorForAChain) {
  Value sum = graph.create<AddOp>(addInput({2}), addInput({3}));
  EXPECT_FALSE(graph.create<ReluOp>(sum));
  EXPECT_EQ(errors.size(), 1U);
  EXPECT_TRUE(block.empty());
}

TEST_F(TypedBuilder, StoresAnEnumAsItsString) {
  Value x = addInput({2, 3});
  auto reduce = graph.createOp<ReduceOp>(x, Combiner::Mean, /*axes=*/1);
  EXPECT_EQ(reduce->getAttr("kind"), builder.getStringAttr("mean"));
  EXPECT_EQ(reduce.getKind(), Combiner::Mean);

  EXPECT_FALSE(graph.create<CumulateOp>(x, Combiner::Mean, /*axis=*/1));
  ASSERT_EQ(errors.size(), 1U);
  EXPECT_TRUE(StringRef(errors[0]).ends_with("one of sum, product"));
}

TEST_F(TypedBuilder, ChecksACopyAfterItsChange) {
  Value x = addInput({2, 3});
  auto concat = graph.createOp<ConcatOp>(x, x, /*axis=*/0);
  auto along = [](int64_t axis) {
    return [axis](ConcatOp copy) { copy.setAxis(axis); };
  };
  EXPECT_EQ(describe(graph.rebuild(concat, {x, x, x})), "6x3");
  EXPECT_EQ(describe(graph.rebuild(concat, {x, x}, along(1))), "2x6");
  EXPECT_EQ(describe(graph.rebuild(concat, {x, x}, along(2))), "null");
  EXPECT_EQ(errors.size(), 1U);
  EXPECT_EQ(concat.getAxis(), 0U);
}

} // namespace
