#include "safety/support.h"

namespace runnel::test {
namespace {

class Mistakes : public testing::Test {
 protected:
  Mistakes() { model_.SetWeights(session_, 1); }
  // No mistake harms the session.
  ~Mistakes() override { EXPECT_TRUE(Run(x(), input_.get(), y()).ok()); }

  TF_Output x() const { return session_.Output(model_.x); }
  TF_Output y() const { return session_.Output(model_.y); }

  Status Run(TF_Output feed, TF_Tensor* value, TF_Output fetch, int feeds = 1) const {
    TF_Tensor* result = value;
    const Status status = Catch([&] {
      CheckedCall([&](TF_Status* s) {
        TF_SessionRun(session_.session(), nullptr, &feed, &value, feeds, &fetch, &result, 1, nullptr, 0, nullptr, s);
      });
    });
    EXPECT_EQ(result != nullptr, status.ok());
    TF_DeleteTensor(result);
    return status;
  }

  static constexpr int64_t kEmptyBatch[] = {0, DenseModel::kWidth};
  const DenseModel model_;
  const CSession session_{model_.graph_def};
  const std::shared_ptr<TF_Tensor> input_{TF_AllocateTensor(TF_FLOAT, kEmptyBatch, 2, 0), TF_DeleteTensor};
};

TEST_F(Mistakes, ANullOperationOrTensor) {
  EXPECT_TRUE(Says(Run({nullptr, 0}, input_.get(), y()), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Says(Run(x(), input_.get(), {nullptr, 0}), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Says(Run(x(), nullptr, y()), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Says(session_.Try("no_such_target"), StatusCode::kInvalidArgument));
  EXPECT_TRUE(Says(Run(x(), input_.get(), y(), -1), StatusCode::kInvalidArgument));
}

TEST_F(Mistakes, AnOutputThatDoesNotExist) {
  for (const int index : {-1, 1, 1 << 30}) {
    EXPECT_TRUE(Says(Run(x(), input_.get(), {y().oper, index}), StatusCode::kOutOfRange, {model_.y}));
    EXPECT_TRUE(Says(Run({x().oper, index}, input_.get(), y()), StatusCode::kOutOfRange, {model_.x}));
    EXPECT_EQ(TF_OperationOutputType({y().oper, index}), 0);
    EXPECT_EQ(TF_OperationOutputNumConsumers({y().oper, index < 0 ? -2 : index}), 0);
  }
}

TEST_F(Mistakes, AnOperationOfAnotherGraph) {
  const CSession other(model_.graph_def);
  const TF_Output foreign = other.Output(model_.y);
  EXPECT_TRUE(Says(Run(x(), input_.get(), foreign), StatusCode::kInvalidArgument, {"another graph"}));
  TF_OperationDescription* copy = TF_NewOperation(session_.graph(), "Identity", "copy");
  TF_AddInput(copy, foreign);
  EXPECT_FALSE(Catch([&] { CheckedCall([&](TF_Status* s) { TF_FinishOperation(copy, s); }); }).ok());
  EXPECT_FALSE(
      Catch([&] { CheckedCall([&](TF_Status* s) { TF_GraphGetTensorNumDims(session_.graph(), foreign, s); }); }).ok());
}

TEST_F(Mistakes, AFeedThatIsMissingOrOfTheWrongTypeOrShape) {
  const auto fed = [&](const Tensor& value) { return session_.Try(model_.y, {{model_.x, value}}); };
  EXPECT_TRUE(Says(session_.Try(model_.y), StatusCode::kInvalidArgument, {model_.x}));
  EXPECT_TRUE(Says(fed(Zeros(DT_DOUBLE, {1, 192})), StatusCode::kInvalidArgument, {model_.x, "float", "double"}));
  EXPECT_TRUE(Says(fed(Zeros(DT_FLOAT, {192})), StatusCode::kInvalidArgument, {model_.x, "[?,192]", "[192]"}));
  EXPECT_TRUE(Says(fed(Zeros(DT_FLOAT, {1, 7})), StatusCode::kInvalidArgument, {model_.x, "[?,192]", "[1,7]"}));
}

TEST(Tensors, ImpossibleOnesAreNull) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  for (const Dims& dims : {Dims{-1}, Dims{2, -3}, Dims{-2, -2}, Dims{kHuge, kHuge}, Dims{kHuge, 1024}}) {
    EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, dims.data(), static_cast<int>(dims.size()), kHuge * 4096), nullptr);
  }
  const int64_t four = 4;
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, &four, -1, 16), nullptr);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, &four, 1, 15), nullptr);
  EXPECT_EQ(TF_AllocateTensor(static_cast<TF_DataType>(0), &four, 1, 16), nullptr);
}

TEST(Tensors, FreshStringsAreEmpty) {
  const int64_t count = 100;
  // The second is likely to get the memory of the first.
  for (int round = 0; round < 2; ++round) {
    TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, &count, 1, count * sizeof(TF_TString));
    for (TF_TString& text : Span<TF_TString>(static_cast<TF_TString*>(TF_TensorData(tensor)), count)) {
      EXPECT_EQ(TF_StringGetSize(&text), 0);
      TF_StringCopy(&text, "litter", 6);
    }
    TF_DeleteTensor(tensor);
  }
}

}  // namespace
}  // namespace runnel::test
