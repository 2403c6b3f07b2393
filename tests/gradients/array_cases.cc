#include "support/gradient_cases.h"

namespace runnel::test {
namespace {

using Cases = std::vector<GradientCase>;
using List = std::vector<Tensor>;

Tensor X(const TensorShape& shape, DataType type = DT_DOUBLE) {
  return Random(type, shape, shape.num_elements() + shape.rank());
}
Tensor Ints(std::initializer_list<int32_t> values) { return Vec<int32_t>(values); }
Tensor Longs(std::initializer_list<int64_t> values) { return Vec<int64_t>(values); }
Tensor Pairs(std::initializer_list<int32_t> values) {
  return Ints(values).Reshaped({static_cast<int64_t>(values.size()) / 2, 2});
}

Cases Rearranging() {
  Cases cases = {
      {"Concat", {Tensor(1), List{X({2, 1}), X({2, 3})}}},
      {"ConcatV2", {List{X({2, 1}), X({2, 0}), X({2, 3})}, Tensor(int64_t{-1})}},
      {"Pack", {List{X({2, 3}), X({2, 3})}}, {{"axis", -2}}},
      {"Unpack", {X({2, 3})}, {{"num", 3}, {"axis", 1}}},
      {"Split", {Tensor(-1), X({2, 4})}, {{"num_split", 2}}},
      {"SplitV", {X({4, 2}), Longs({1, -1, 0}), Tensor(0)}, {{"num_split", 3}}},
      {"Fill", {Ints({2, 3}), X({})}},
      {"PlaceholderWithDefault", {X({2})}, {{"shape", TensorShape({2})}}},
      {"EnsureShape", {X({2})}, {{"shape", TensorShape({2})}}},
      {"IdentityN", {List{X({2}), Ints({1}), X({3})}}},
      {"Print", {X({2}), List{X({})}}, {{"first_n", 0}}},
      {"CheckNumerics", {X({2})}, {{"message", ""}}},
      {"CheckNumericsV2", {X({2})}, {{"message", ""}}},
      {"Reshape", {X({2, 3}), Ints({-1, 2})}},
      {"Squeeze", {X({2, 1})}},
      {"ExpandDims", {X({2}), Tensor(0)}},
      {"Tile", {X({2, 3}), Longs({2, 3})}},
      {"Tile", {X({}), Ints({})}},
      {"TileGrad", {X({4, 3}), Ints({2, 3})}},
      {"ParallelConcat", {List{X({1, 2}), X({1, 2})}}, {{"shape", TensorShape({2, 2})}}},
      {"BroadcastTo", {X({3, 1}), Longs({2, 3, 2})}},
      {"Transpose", {X({2, 3, 4}), Ints({1, 2, 0})}},
      {"ConjugateTranspose", {X({2, 3}, DT_COMPLEX128), Longs({1, 0})}},
      {"Reverse", {X({2, 3}), Vec<bool>({false, true})}},
      {"ReverseV2", {X({2, 3}), Ints({-1})}},
      {"ReverseSequence", {X({3, 2}), Longs({3, 2})}, {{"seq_dim", 0}, {"batch_dim", 1}}},
      {"Roll", {X({3, 4}), Ints({1, -6}), Ints({0, 1})}},
  };
  for (const char* op : {"Identity", "DebugGradientIdentity", "Snapshot", "GuaranteeConst", "DeepCopy", "Copy",
                         "CopyHost", "XlaSharding"})
    cases.push_back({op, {X({2})}});
  return cases;
}

Cases Cutting() {
  const Attrs masks = {{"shrink_axis_mask", 1}, {"end_mask", 2}};
  const Attrs window = {
      {"ksizes", Dims{1, 2, 2, 1}}, {"strides", Dims{1, 1, 2, 1}}, {"rates", Dims{1, 2, 1, 1}}, {"padding", "SAME"}};
  return {
      {"Pad", {X({2, 3}), Pairs({1, 0, 2, 1})}},
      {"PadV2", {X({2, 3}), Pairs({1, 0, 2, 1}), X({})}},
      {"MirrorPad", {X({2, 3}), Pairs({1, 0, 2, 1})}, {{"mode", "REFLECT"}}},
      {"MirrorPadGrad", {X({3, 6}), Pairs({1, 0, 2, 1})}, {{"mode", "SYMMETRIC"}}},
      {"Slice", {X({3, 4}), Longs({1, 1}), Longs({-1, 2})}},
      {"StridedSlice", {X({3, 4}), Ints({1, 3}), Ints({2, 0}), Ints({1, -2})}, masks},
      {"StridedSliceGrad", {Ints({3, 4}), Ints({1, 3}), Ints({2, 0}), Ints({1, -2}), X({2})}, masks},
      {"TensorStridedSliceUpdate", {X({3, 4}), Ints({1, 3}), Ints({2, 0}), Ints({1, -2}), X({2})}, masks},
      {"TensorStridedSliceUpdate", {X({3, 4}), Longs({1}), Longs({3}), Longs({1}), X({4})}},
      {"SpaceToBatch", {X({1, 3, 2, 1}), Pairs({1, 0, 1, 1})}, {{"block_size", 2}}},
      {"BatchToSpace", {X({4, 2, 1, 1}), Pairs({1, 0, 0, 1})}, {{"block_size", 2}}},
      {"SpaceToBatchND", {X({1, 5, 2}), Ints({3}), Pairs({1, 0})}},
      {"BatchToSpaceND", {X({3, 2, 2}), Ints({3}), Pairs({1, 0})}},
      {"SpaceToDepth", {X({1, 2, 4, 2})}, {{"block_size", 2}}},
      {"DepthToSpace", {X({1, 8, 1, 2})}, {{"block_size", 2}, {"data_format", "NCHW"}}},
      {"ExtractImagePatches", {X({2, 3, 3, 2})}, window},
      {"ExtractVolumePatches",
       {X({1, 3, 2, 3, 1})},
       {{"ksizes", Dims{1, 2, 2, 2, 1}}, {"strides", Dims{1, 1, 1, 2, 1}}, {"padding", "SAME"}}},
  };
}

Cases Diagonals() {
  Cases cases = {
      {"Diag", {X({2, 2})}},
      {"DiagPart", {X({3, 3})}},
      {"MatrixDiag", {X({2, 3})}},
      {"MatrixDiagPart", {X({2, 2, 3})}},
      {"MatrixSetDiag", {X({2, 3, 2}), X({2, 2})}},
      {"MatrixBandPart", {X({3, 4}), Tensor(int64_t{0}), Tensor(int64_t{1})}},
  };
  for (const std::string version : {"V2", "V3"}) {
    cases.push_back({"MatrixDiag" + version, {X({2, 3}), Ints({0, 1}), Tensor(3), Tensor(3), X({})}, {}, {0}});
    cases.push_back({"MatrixDiagPart" + version, {X({3, 4}), Ints({-1, 2}), X({})}, {}, {0}});
    cases.push_back({"MatrixSetDiag" + version, {X({3, 4}), X({4, 3}), Ints({-1, 2})}});
  }
  return cases;
}

Cases Indexing() {
  const Tensor places = Pairs({2, 1, 0, 0});
  Cases cases = {
      {"Gather", {X({3, 2}), Ints({2, 0, 2})}},
      {"GatherV2", {X({3, 2}), Tensor(1), Tensor(0)}},
      {"GatherV2", {X({2, 3, 2}), Pairs({2, 0, 2, 1}), Tensor(-2)}},
      {"GatherV2", {X({2, 2, 3}), Pairs({2, 0, 1, 1}), Tensor(int64_t{2})}, {{"batch_dims", 1}}},
      {"GatherNd", {X({3, 2, 2}), Pairs({2, 1, 0, 0, 2, 1})}},
      {"ScatterNd", {Pairs({2, 1, 0, 0, 2, 1}), X({3, 2}), Ints({3, 2, 2})}},
      {"ScatterNdNonAliasingAdd", {X({3, 2}), Ints({2, 0}), X({2, 2})}},
      {"DynamicPartition", {X({2, 2, 2}), Pairs({2, 0, 2, 2})}, {{"num_partitions", 3}}},
      {"DynamicStitch", {List{Ints({2, 0}), Tensor(1)}, List{X({2, 3}), X({3})}}},
      {"DynamicStitch", {List{Ints({2, 0}), Ints({1, 2})}, List{X({2, 3}), X({2, 3})}}},
      {"ParallelDynamicStitch", {List{Ints({2, 0}), Tensor(1)}, List{X({2, 3}), X({3})}}},
      {"TopKV2", {X({2, 4}), Tensor(2)}},
      {"TopK", {X({2, 4})}, {{"k", 3}}},
      {"ApproxTopK", {Make<float>({3, 2}, {1, 5, 3, 2, 0, 4})}, {{"k", 2}, {"reduction_dimension", 0}}},
      {"NthElement", {X({2, 4}), Tensor(1)}},
      {"IsotonicRegression", {X({2, 5})}, {{"output_dtype", DT_DOUBLE}}},
      {"Cross", {X({2, 3}), Random(DT_DOUBLE, {2, 3}, 1)}},
  };
  for (const std::string how : {"Update", "Add", "Sub", "Min", "Max"}) {
    cases.push_back({"TensorScatter" + how, {X({3, 2, 3}), places, X({2, 3})}});
  }
  for (const std::string how : {"Update", "Add", "Sub"})
    cases.push_back({"Inplace" + how, {X({3, 2}), Ints({-1, 0}), X({2, 2})}});
  for (const char* op : {"Cumsum", "Cumprod", "CumulativeLogsumexp"}) {
    cases.push_back({op, {X({2, 3}), Tensor(-1)}});
    cases.push_back(
        {op, {X({3, 2}), Tensor(0)}, {{"exclusive", op != std::string("CumulativeLogsumexp")}, {"reverse", true}}});
  }
  cases.push_back({"Cumprod", {X({3}, DT_COMPLEX128), Tensor(0)}});
  return cases;
}

Cases Segments() {
  const Tensor sorted = Ints({0, 0, 2, 2});
  Cases cases = {{"SegmentMean", {X({4, 2}), sorted}},
                 {"UnsortedSegmentProd", {Vec<double>({0, 2, 3, 0, 0, 4}), Ints({0, 0, 0, 1, 1, 1}), Tensor(2)}}};
  for (const std::string how : {"Sum", "Prod", "Min", "Max"}) {
    cases.push_back({"Segment" + how, {X({4, 2}), sorted}});
    cases.push_back({"Segment" + how + "V2", {X({4, 2}), Ints({0, 0, 1, 1}), Tensor(2)}});
    cases.push_back({"UnsortedSegment" + how, {X({2, 2, 2}), Pairs({1, -1, 0, 1}), Tensor(2)}});
  }
  for (const std::string how : {"Sum", "Mean", "SqrtN"}) {
    cases.push_back({"SparseSegment" + how, {X({3, 2}), Ints({2, 0, 2, 2}), sorted}});
    for (const char* version : {"Grad", "GradV2"})
      cases.push_back({"SparseSegment" + how + version, {X({3, 2}), Ints({2, 0, 2, 2}), sorted, Tensor(4)}});
    cases.push_back({"SparseSegment" + how + "WithNumSegments", {X({3, 2}), Ints({2, 0, 2, 2}), sorted, Tensor(4)}});
  }
  return cases;
}

const GradientCases kCases[] = {GradientCases(Rearranging), GradientCases(Cutting), GradientCases(Diagonals),
                                GradientCases(Indexing), GradientCases(Segments)};

}  // namespace
}  // namespace runnel::test
