// Prints the speed of the matrix and convolution kernels beside the processor's measured peak.
//
//   kernels_bench [THREADS [PATTERN]]     PATTERN, as in the shell, selects lines; RUNNEL_ISA chooses the instruction
//   set.
//
// Each figure is the best of many runs on warm caches. Operations are those of the direct method, so Winograd's can
// pass the peak.

#include <fnmatch.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "fma_peak.h"
#include "runnel/tensor.h"
#include "simd/bottleneck.h"
#include "simd/conv.h"
#include "simd/isa.h"

namespace runnel::simd {
namespace {

double BestSeconds(FunctionRef<void()> body) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(6);
  Clock::duration best = Clock::duration::max();
  for (int runs = 0; runs < 2 || Clock::now() < end; ++runs) {
    const Clock::time_point start = Clock::now();
    body();
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

class Floats {
 public:
  explicit Floats(int64_t count) : tensor_(DT_FLOAT, {count}) {
    float* values = data();
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>((i * 37 & 127) - 64) / 128;
  }
  float* data() const { return tensor_.base<float>(); }

 private:
  Tensor tensor_;
};

// A square image under a square filter, padded to keep its size.
struct Layer {
  int64_t side, inputs, outputs, size, stride = 1, groups = 1, batch = 1;

  ConvShape Shape() const {
    const ConvAxis axis = {side, size, stride, 1, (size - 1) / 2, DivideUp(side, stride)};
    return {batch, {ConvAxis(), axis, axis}, inputs, outputs, groups};
  }
  std::string Name(const char* method) const {
    return Format("{} {}x{}x{}x{} -> {}, {}x{}/{}", method, batch, side, side, inputs, outputs, size, size, stride);
  }
  int64_t FilterFloats() const { return size * size * inputs / groups * outputs; }
  double Operations() const { return 2.0 * static_cast<double>(batch * Shape().output_pixels() * FilterFloats()); }
};

class Bench {
 public:
  Bench(int threads, const char* pattern) : pool_(threads), pattern_(pattern) {}

  void Peak() {
    const double each = SaturateMultipliers();
    Time("peak", each * pool_.threads(),
         [&] { pool_.Run(pool_.threads(), [](int64_t, int) { SaturateMultipliers(); }); });
  }

  void Print() const {
    std::puts(Format("{}, {} threads", IsaName(ActiveIsa()), pool_.threads()).c_str());
    const double peak = results_[0].operations / results_[0].seconds;
    for (const auto& [name, operations, seconds] : results_) {
      std::puts(Format("{:52}{:10.2f} us{:8.1f} GFLOP/s{:6.0f}%", name, seconds * 1e6, operations / seconds / 1e9,
                       100 * operations / seconds / peak)
                    .c_str());
    }
  }

  // `form` says which operands are transposed, as "nn", "tn" or "nt", or that b is "packed".
  void Matrices(const std::string& form, int64_t rows, int64_t depth, int64_t columns) {
    const std::string name = Format("gemm {} {}x{}x{}", form, rows, depth, columns);
    if (!Selected(name)) return;
    const Floats a(rows * depth);
    const Floats b(PackedSize(depth, columns));
    const Floats c(rows * columns);
    Product product = {rows, columns, depth, {a.data(), {depth}}, {b.data(), columns}, c.data(), {columns}};
    if (form == "tn") product.a = {a.data(), {1}, rows};
    if (form == "nt") product.b = {b.data(), 1, depth};
    if (form == "packed") product.b = RightMatrix::Packed(b.data());
    Report(name, 2.0 * static_cast<double>(rows * depth * columns), [&] { Multiply(product, pool_); });
  }

  void Convolution(const char* method, const Layer& layer, const Convolver& convolver, bool transposed = false) {
    if (!Selected(layer.Name(method))) return;
    const int64_t pixels = layer.batch * layer.side * layer.side;
    const Floats input(pixels * std::max(layer.inputs, layer.outputs));
    const Floats output(pixels * std::max(layer.inputs, layer.outputs));
    const Floats weights(convolver.WeightFloats());
    const Floats scratch(convolver.ScratchFloats(pool_.threads(), 1));
    const ChannelSlab slab[] = {{input.data(), transposed ? layer.outputs : layer.inputs}};
    Report(layer.Name(method), layer.Operations(), [&] {
      convolver.Run({slab, weights.data(), output.data(), {.min = 0}, scratch.data(), weights.data()}, pool_);
    });
  }

  // An inverted bottleneck around `depthwise`, whole and as three convolutions.
  void Block(int64_t inputs, const Layer& depthwise, int64_t outputs, Activation activation) {
    const Layer layers[] = {{depthwise.side, inputs, depthwise.inputs, 1},
                            depthwise,
                            {DivideUp(depthwise.side, depthwise.stride), depthwise.outputs, outputs, 1}};
    const std::string name = depthwise.Name(activation == Activation::kNone ? "relu6 block" : "swish block");
    if (!Selected(name + " apart") && !Selected(name + " whole")) return;
    const Bottleneck block({depthwise.Shape(), inputs, outputs}, pool_.threads());
    const int64_t size = depthwise.side * depthwise.side * depthwise.inputs;
    const Floats images[] = {Floats(size), Floats(size), Floats(size), Floats(size)};
    const Floats scratch(block.ScratchFloats());
    const Epilogue wide =
        activation == Activation::kNone ? Epilogue{.min = 0, .max = 6} : Epilogue{.activation = activation};
    const Epilogue epilogues[] = {wide, wide, {}};
    std::vector<std::unique_ptr<Convolver>> parts;
    std::vector<Floats> weights;
    double operations = 0;
    for (const Layer& layer : layers) {
      parts.push_back(ChooseConvolver(layer.Shape(), true));
      weights.emplace_back(parts.back()->WeightFloats());
      operations += layer.Operations();
    }
    Report(name + " apart", operations, [&] {
      for (int i = 0; i < 3; ++i) {
        parts[i]->Run({{{images[i].data(), layers[i].inputs}},
                       weights[i].data(),
                       images[i + 1].data(),
                       epilogues[i],
                       scratch.data()},
                      pool_);
      }
    });
    Report(name + " whole", operations, [&] {
      block.Run({images[0].data(),
                 {weights[0].data(), wide},
                 {weights[1].data(), wide},
                 {weights[2].data(), {}},
                 images[3].data(),
                 nullptr,
                 scratch.data()},
                pool_);
    });
  }

  void Gradients(const Layer& layer) {
    const ConvShape shape = layer.Shape();
    Convolution("input gradient", layer, *ChooseTransposedConvolver(shape, false), true);
    if (!Selected(layer.Name("filter gradient"))) return;
    const Floats input(layer.batch * shape.input_pixels() * layer.inputs);
    const Floats output(layer.batch * shape.output_pixels() * layer.outputs);
    const Floats filter(layer.FilterFloats());
    std::unique_ptr<Floats> scratch;
    const auto get_scratch = [&](int64_t count) {
      if (scratch == nullptr) scratch = std::make_unique<Floats>(count);
      return scratch->data();
    };
    Report(layer.Name("filter gradient"), layer.Operations(),
           [&] { FilterGradient(shape, input.data(), output.data(), filter.data(), get_scratch, pool_); });
  }

 private:
  struct Result {
    std::string name;
    double operations;
    double seconds;
  };

  bool Selected(const std::string& name) const { return fnmatch(pattern_, name.c_str(), FNM_EXTMATCH) == 0; }

  void Time(const std::string& name, double operations, FunctionRef<void()> body) {
    auto result = std::ranges::find(results_, name, &Result::name);
    if (result == results_.end()) result = results_.insert(result, {name, operations, INFINITY});
    result->seconds = std::min(result->seconds, BestSeconds(body));
  }

  void Report(const std::string& name, double operations, FunctionRef<void()> body) {
    if (Selected(name)) Time(name, operations, body);
  }

  ThreadPool pool_;
  const char* const pattern_;
  std::vector<Result> results_;
};

void RunAll(Bench& bench) {
  bench.Peak();
  constexpr int64_t kProducts[][3] = {{1, 128, 128},    {1, 2048, 1000},   {32, 432, 256},  {128, 384, 1536},
                                      {128, 1536, 384}, {3136, 64, 256},   {3136, 256, 64}, {196, 1024, 256},
                                      {49, 512, 2048},  {1024, 1024, 1024}};
  for (const char* form : {"packed", "nn", "nt", "tn"}) {
    for (const auto& [rows, depth, columns] : kProducts) bench.Matrices(form, rows, depth, columns);
  }
  for (const Layer& layer : {Layer{224, 3, 64, 7, 2},
                             {224, 3, 32, 3, 2},
                             {128, 3, 32, 3},
                             {112, 16, 96, 1},
                             {56, 144, 24, 1},
                             {112, 32, 16, 1},
                             {128, 32, 2, 1},
                             {128, 32, 4, 3}}) {
    bench.Convolution("direct", layer, *DirectConvolver(layer.Shape(), false));
  }
  for (const Layer& layer : {Layer{128, 32, 32, 3},
                             {56, 64, 64, 3},
                             {28, 128, 128, 3},
                             {32, 256, 128, 3},
                             {14, 256, 256, 3},
                             {7, 512, 512, 3}}) {
    bench.Convolution("direct", layer, *DirectConvolver(layer.Shape(), false));
    bench.Convolution("winograd 2", layer, *WinogradConvolver(layer.Shape(), 2));
    bench.Convolution("winograd 4", layer, *WinogradConvolver(layer.Shape(), 4));
  }
  for (const Layer& layer : {Layer{112, 96, 96, 3, 2, 96},
                             {56, 144, 144, 3, 1, 144},
                             {14, 672, 672, 5, 1, 672},
                             {7, 960, 960, 3, 1, 960},
                             {28, 192, 192, 7, 1, 192}}) {
    bench.Convolution("depthwise", layer, *DepthwiseConvolver(layer.Shape()));
  }
  bench.Block(16, {112, 96, 96, 3, 2, 96}, 24, Activation::kNone);
  bench.Block(24, {56, 144, 144, 3, 1, 144}, 24, Activation::kNone);
  bench.Block(32, {28, 192, 192, 3, 1, 192}, 32, Activation::kNone);
  bench.Block(64, {14, 384, 384, 3, 1, 384}, 64, Activation::kNone);
  bench.Block(96, {14, 576, 576, 3, 1, 576}, 96, Activation::kNone);
  bench.Block(160, {7, 960, 960, 3, 1, 960}, 160, Activation::kNone);
  bench.Block(16, {112, 96, 96, 3, 2, 96}, 24, Activation::kSwish);
  bench.Block(40, {28, 240, 240, 5, 1, 240}, 40, Activation::kSwish);
  bench.Block(112, {14, 672, 672, 5, 1, 672}, 112, Activation::kSwish);
  for (const Layer& layer : {Layer{28, 1, 32, 5, 1, 1, 32},
                             {14, 32, 64, 5, 1, 1, 32},
                             {32, 3, 32, 3, 1, 1, 32},
                             {16, 64, 64, 3, 1, 1, 32},
                             {16, 64, 128, 3, 2, 1, 32},
                             {16, 96, 96, 3, 1, 96, 32}}) {
    bench.Gradients(layer);
  }
}

}  // namespace
}  // namespace runnel::simd

int main(int argc, char** argv) {
  const runnel::ScopedFlushDenormals flush;
  const int threads =
      argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : runnel::ThreadPool::DefaultThreads();
  runnel::simd::Bench bench(threads, argc > 2 ? argv[2] : "*");
  // Rounds that lie far apart are less likely to be all disturbed.
  for (int round = 0; round < 8; ++round) runnel::simd::RunAll(bench);
  bench.Print();
}
