// Linear algebra, special functions, signals, images, quantisation and recurrent cells.

#include "gradients/check.h"
#include "support/gradient_cases.h"

namespace runnel::test {
namespace {

using Cases = std::vector<GradientCase>;

Tensor Doubles(const TensorShape& shape, uint64_t seed = 1, double low = -1, double high = 1) {
  return Random(DT_DOUBLE, shape, seed, low, high);
}
Tensor Floats(const TensorShape& shape, uint64_t seed = 1, double low = -1, double high = 1) {
  return Random(DT_FLOAT, shape, seed, low, high);
}

// With 4 added to every `stride`th element of each matrix, from `first` on, which keeps it far from singular.
Tensor Dominant(DataType type, const TensorShape& shape, int64_t first, int64_t stride) {
  Tensor tensor = Random(DT_COMPLEX128, shape, 3);
  const int64_t size = shape[-2] * shape[-1];
  for (int64_t start = 0; start < tensor.NumElements(); start += size) {
    for (int64_t i = 0; i < shape[-1]; ++i) tensor.base<complex128>()[start + first + i * stride] += 4;
  }
  return CastTo(tensor, type);
}

void AddLinearAlgebra(Cases& cases, DataType type) {
  const Tensor square = Dominant(type, {2, 3, 3}, 0, 4), right = Random(type, {2, 3, 2}, 2);
  const Tensor wide = Random(type, {2, 3, 4}, 4), band = Random(type, {2, 1, 3}, 5);
  for (const char* op : {"MatrixDeterminant", "LogMatrixDeterminant", "MatrixSquareRoot"})
    cases.push_back({op, {square}});
  for (const bool adjoint : {false, true}) {
    cases.push_back({"MatrixInverse", {square}, {{"adjoint", adjoint}}});
    cases.push_back({"MatrixSolve", {square, right}, {{"adjoint", adjoint}}});
    for (const bool lower : {false, true}) {
      const Attrs attrs{{"adjoint", adjoint}, {"lower", lower}};
      cases.push_back({"MatrixTriangularSolve", {square.SubSlice(0), right}, attrs});
      cases.push_back({"BandedTriangularSolve", {Dominant(type, {2, 3}, lower ? 0 : 3, 1), right}, attrs});
    }
  }
  cases.push_back({"BandedTriangularSolve", {Dominant(type, {2, 1, 3}, 0, 1), right}});
  cases.push_back({"TridiagonalSolve", {Dominant(type, {2, 3, 3}, 3, 1), right}});
  cases.push_back({"TridiagonalMatMul", {band, Random(type, {2, 1, 3}, 6), Random(type, {2, 1, 3}, 7), right}});
  for (const Tensor& matrices : {square, wide, Random(type, {2, 3, 2}, 8)}) {
    cases.push_back({"MatrixSolveLs", {matrices, right, Tensor(0.1)}, {}, {0, 1}});
    cases.push_back({"Svd", {matrices}, {{"compute_uv", false}}});
    // The phases of complex vectors are a convention, which gradients do not follow.
    if (DataTypeIsComplex(type)) continue;
    cases.push_back({"Qr", {matrices}});
    for (const bool full : {false, true}) cases.push_back({"Svd", {matrices}, {{"full_matrices", full}}});
  }
  cases.push_back({"Qr", {wide}, {{"full_matrices", true}}});
  cases.push_back({"SelfAdjointEigV2", {square}, {{"compute_v", !DataTypeIsComplex(type)}}});
}

void AddSpecialFunctions(Cases& cases) {
  const Tensor positive = Doubles({6}, 1, 0.2, 4), fractions = Doubles({6}, 2, 0.1, 0.9),
               other = Doubles({2, 1}, 3, 1.5, 4);
  for (const char* op : {"Lgamma", "Digamma", "Expint", "Spence", "BesselK0", "BesselK0e", "BesselK1", "BesselK1e",
                         "BesselY0", "BesselY1"}) {
    cases.push_back({op, {positive}});
  }
  for (const char* op : {"Dawsn", "FresnelCos", "FresnelSin", "BesselI0", "BesselI0e", "BesselI1", "BesselI1e",
                         "BesselJ0", "BesselJ1"}) {
    cases.push_back({op, {Vec<double>({-7, -2.6, -0.3, 0.7, 2.4, 6})}});
  }
  for (const char* op : {"Erfinv", "Ndtri"}) cases.push_back({op, {fractions}});
  for (const char* op : {"Igamma", "Igammac"}) cases.push_back({op, {other, positive}});
  cases.push_back({"Zeta", {other, Doubles({6}, 1, 1, 4)}, {}, {1}});
  cases.push_back({"Polygamma", {Tensor(2.0), Doubles({6}, 1, 1, 4)}, {}, {1}});
  cases.push_back({"Betainc", {positive, Tensor(2.5), fractions}, {}, {2}});
}

void AddTransforms(Cases& cases) {
  const Tensor signal = Doubles({2, 3, 4}), spectrum = Random(DT_COMPLEX128, {2, 3, 3}, 2);
  const Attrs forward{{"Tcomplex", DT_COMPLEX128}}, inverse{{"Treal", DT_DOUBLE}};
  const std::pair<std::string, Tensor> lengths[] = {
      {"", Vec({4})}, {"", Vec({3})}, {"2D", Vec({3, 4})}, {"3D", Vec({2, 2, 4})}};
  for (const auto& [suffix, length] : lengths) {
    cases.push_back({"FFT" + suffix, {spectrum}});
    cases.push_back({"IFFT" + suffix, {spectrum}});
    cases.push_back({"RFFT" + suffix, {signal, length}, forward});
    cases.push_back({"IRFFT" + suffix, {spectrum, length}, inverse});
  }
  const Tensor axes = Vec({0, 2});
  for (const char* op : {"FFTND", "IFFTND"}) cases.push_back({op, {spectrum, Vec({2, 3}), axes}});
  cases.push_back({"RFFTND", {signal, Vec({2, 4}), axes}, forward});
  cases.push_back({"IRFFTND", {spectrum, Vec({2, 4}), axes}, inverse});
}

void AddImages(Cases& cases) {
  const Tensor images = Floats({2, 3, 4, 2}), size = Vec({5, 3});
  for (const char* op : {"ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"}) {
    for (const char* flag : {"align_corners", "half_pixel_centers"})
      cases.push_back({op, {images, size}, {{flag, true}}});
  }
  cases.push_back({"ScaleAndTranslate", {images, size, Vec({1.5f, 0.7f}), Vec({0.3f, 0.0f})}, {}, {0}});
  cases.push_back({"CropAndResize", {images, Make<float>({1, 4}, {0.1f, 0.15f, 0.8f, 0.85f}), Vec({1}), Vec({2, 2})}});
  cases.push_back({"RGBToHSV", {Make<double>({3, 3}, {0.9, 0.5, 0.1, 0.2, 0.8, 0.4, 0.3, 0.1, 0.7})}});
  const std::vector<int64_t> ones{1, 1, 1, 1};
  cases.push_back({"Dilation2D",
                   {Doubles({1, 3, 4, 2}), Doubles({2, 2, 2}, 2)},
                   {{"strides", ones}, {"rates", ones}, {"padding", "SAME"}}});
  const Tensor shift = Make<float>({1, 8}, {1, 0, 1, 0, 1, -1, 0, 0});
  const Attrs bilinear{{"interpolation", "BILINEAR"}};
  cases.push_back({"ImageProjectiveTransformV2", {images, shift, Vec({3, 4})}, bilinear, {0}});
  cases.push_back({"ImageProjectiveTransformV3", {images, shift, Vec({3, 4}), Tensor(0.0f)}, bilinear, {0}});
}

// With fine enough steps, rounding is the identity inside the range.
void AddQuantization(Cases& cases) {
  const Tensor x = Make<float>({2, 2}, {-0.5f, 0.02f, -0.03f, 0.6f}), inside = Doubles({4});
  const Attrs fine{{"num_bits", 16}}, finer{{"num_bits", 50}, {"range_given", true}};
  cases.push_back({"FakeQuantWithMinMaxArgs", {x}, {{"num_bits", 16}, {"min", -0.1}, {"max", 0.1}}});
  cases.push_back({"FakeQuantWithMinMaxVars", {x, Tensor(-0.1f), Tensor(0.1f)}, fine});
  cases.push_back({"FakeQuantWithMinMaxVarsPerChannel", {x, Vec({-0.1f, -0.15f}), Vec({0.1f, 0.12f})}, fine});
  cases.push_back({"QuantizeAndDequantize",
                   {inside},
                   {{"num_bits", 50}, {"range_given", true}, {"input_min", -2.0}, {"input_max", 2.0}}});
  cases.push_back({"QuantizeAndDequantizeV2", {inside, Tensor(-2.0), Tensor(2.0)}, finer, {0}});
  cases.push_back({"QuantizeAndDequantizeV3", {inside, Tensor(-2.0), Tensor(2.0), Tensor(50)}, {}, {0}});
  cases.push_back({"QuantizeAndDequantizeV4", {inside, Tensor(-0.5), Tensor(0.5)}, finer, {0}});
}

const GradientCases kCases([] {
  Cases cases;
  for (const DataType type : {DT_DOUBLE, DT_COMPLEX128}) AddLinearAlgebra(cases, type);
  cases.push_back({"Eig", {Random(DT_COMPLEX128, {3, 3}, 1)}, {{"compute_v", false}, {"Tout", DT_COMPLEX128}}});
  // A larger matrix has a gradient only among Hermitian ones; see the test below.
  cases.push_back({"Cholesky", {Doubles({3, 1, 1}, 1, 1, 2)}});
  AddSpecialFunctions(cases);
  AddTransforms(cases);
  AddImages(cases);
  AddQuantization(cases);
  for (const char* op : {"BlockLSTM", "BlockLSTMV2"}) {
    cases.push_back({.op = op,
                     .inputs = {Tensor(int64_t{3}), Floats({4, 2, 3}), Floats({2, 2}, 2), Floats({2, 2}, 3),
                                Floats({5, 8}, 4), Floats({2}, 5), Floats({2}, 6), Floats({2}, 7), Floats({8}, 8)},
                     .attrs = {{"use_peephole", true}, {"cell_clip", 0.0}},
                     .outputs = {1, 6}});
  }
  return cases;
});

// These decompositions are checked through results that do not depend on their conventions.
TEST(DecompositionGradient, MatchesFiniteDifferences) {
  for (const DataType type : {DT_DOUBLE, DT_COMPLEX128}) {
    Problem p;
    const std::string x = p.Varying(Random(type, {2, 3, 3}, 1)), tall = p.Varying(Random(type, {3, 2}, 2));
    const auto outer = [&](const std::string& a, const std::string& b) {
      return p.Op("BatchMatMulV2", {a, b}, {{"adj_y", true}});
    };
    const auto magnitudes = [&](const std::string& a) {
      return p.Op("Mul", {a, DataTypeIsComplex(type) ? p.Op("Conj", {a}) : a});
    };
    const std::string gram = outer(x, x), svd = p.Op("Svd", {tall});
    const std::string general = p.Op("Eig", {p.Op("Cast", {x}, {{"DstT", DT_COMPLEX128}})}, {{"Tout", DT_COMPLEX128}});
    Names ys{p.Op("Cholesky", {gram}), magnitudes(OutputOf(p.Op("SelfAdjointEigV2", {gram}), 1)),
             outer(OutputOf(svd, 1), OutputOf(svd, 2)), p.Op("Qr", {tall})};
    // The order of the conjugate pairs of a real matrix is left to rounding.
    if (DataTypeIsComplex(type)) ys.push_back(magnitudes(OutputOf(general, 1)));
    p.Check(ys);
  }
}

}  // namespace
}  // namespace runnel::test
