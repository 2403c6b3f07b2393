#include "support/gradient_cases.h"

namespace runnel::test {
namespace {

Tensor Values(const TensorShape& shape) { return Random(DT_DOUBLE, shape, shape.num_elements(), 0.5, 2); }

void AddSparse(std::vector<GradientCase>& cases) {
  const Tensor indices = Make<int64_t>({4, 2}, {0, 0, 0, 2, 2, 1, 2, 3});
  const Tensor others = Make<int64_t>({3, 2}, {0, 2, 1, 1, 2, 0});
  const Tensor unordered = Make<int64_t>({4, 2}, {2, 1, 0, 2, 2, 3, 0, 0});
  const Tensor values = Values({4});
  const Tensor shape = Vec<int64_t>({3, 4});
  cases.push_back({"SparseToDense", {indices, shape, values, Values({})}});
  cases.push_back({"SparseReorder", {unordered, values, shape}});
  cases.push_back({"SparseSlice", {indices, values, shape, Vec<int64_t>({0, 1}), Vec<int64_t>({3, 2})}});
  cases.push_back({"SparseAdd", {indices, values, shape, others, Values({3}), shape, Tensor(0.0)}, {}, {1, 4}});
  cases.push_back({"SparseTensorDenseAdd", {indices, values, shape, Values({3, 4})}});
  for (const char* op : {"SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv"}) {
    for (const TensorShape& dense : {TensorShape({4}), TensorShape({3, 1})})
      cases.push_back({op, {indices, values, shape, Values(dense)}});
  }
  cases.push_back({"SparseTensorDenseMatMul", {indices, values, shape, Values({4, 2})}});
  cases.push_back({"SparseTensorDenseMatMul",
                   {indices, values, shape, Values({2, 3})},
                   {{"adjoint_a", true}, {"adjoint_b", true}}});
  cases.push_back({"SparseReduceSum", {indices, values, shape, Vec<int32_t>({-1})}});
  cases.push_back({"SparseSoftmax", {indices, values, shape}});
  cases.push_back({"SparseFillEmptyRows", {unordered, values, shape, Values({})}});
}

void AddRagged(std::vector<GradientCase>& cases) {
  const std::vector<Tensor> splits = {Vec<int64_t>({0, 2, 2, 3}), Vec<int64_t>({0, 1, 4, 5})};
  const Tensor values = Values({5, 2});
  cases.push_back({"RaggedFillEmptyRows", {Vec<int64_t>({0, 0, 2}), Values({3}), Tensor(int64_t{4}), Values({})}});
  cases.push_back({"RaggedGather", {splits, values, Vec<int32_t>({2, 0, 2})}, {{"OUTPUT_RAGGED_RANK", 2}}});
  cases.push_back({"RaggedTensorToSparse", {splits, values}});
  cases.push_back({"RaggedTensorToTensor",
                   {Vec<int64_t>({4, -1, 2, 2}), values, Values({2}), splits},
                   {{"row_partition_types", std::vector<std::string>(2, "ROW_SPLITS")}}});
}

std::vector<GradientCase> Cases() {
  std::vector<GradientCase> cases;
  AddSparse(cases);
  AddRagged(cases);
  for (const bool merge : {false, true}) {
    const Tensor places = Make<int64_t>({4, 2}, {0, 0, 0, 1, 0, 2, 1, 0});
    cases.push_back({"CTCLoss",
                     {Values({5, 2, 3}), places, Vec<int32_t>({1, 1, 0, 1}), Vec<int32_t>({5, 3})},
                     {{"ctc_merge_repeated", merge}},
                     {0},
                     {0}});
  }
  return cases;
}

const GradientCases kCases(Cases);

}  // namespace
}  // namespace runnel::test
