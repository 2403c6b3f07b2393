// Weights give up their memory when they are packed, and must come back bit for bit.

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <fstream>
#include <thread>

#include "ops/resources.h"
#include "ops/stored_weight.h"
#include "ops/variable.h"
#include "simd/conv.h"
#include "support/state.h"
#include "support/test_graph.h"

namespace runnel::test {
namespace {

using testing::Contains;
using testing::Not;

// A variable that alone has its elements, as one that was restored does.
struct Weight {
  Weight(TestGraph& of, const Tensor& value)
      : g(of),
        handle(g.Op("VarHandleOp", {}, {{"dtype", DT_FLOAT}, {"shape", value.shape()}})),
        read(g.Op("ReadVariableOp", {handle}, {{"dtype", DT_FLOAT}})),
        fed(g.Placeholder(DT_FLOAT)),
        assign(g.Op("AssignVariableOp", {handle, fed})),
        variable(VariableOf(g.Fetch(handle))) {
    Assign(value);
  }

  void Assign(const Tensor& value) const { g.Run({{fed, value}}, {}, {assign}); }
  std::shared_ptr<StoredWeight> Stored() const { return StoredWeight::Of(variable.Peek()->value); }
  bool IsShed() const { return IsStandIn(*Stored()->Find(variable.Peek()->value.shape())); }

  TestGraph& g;
  const std::string handle, read, fed, assign;
  Variable& variable;
};

bool SameBits(const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && a.tensor_data() == b.tensor_data(); }

Tensor Reference(std::string_view op, const Tensor& x, const Tensor& w, const Attrs& attrs = {}) {
  return RunOp(op, {x, w}, attrs, {.optimize = false});
}

// With values that arithmetic would not keep.
Tensor Awkward(const TensorShape& shape) {
  Tensor value = Random(DT_FLOAT, shape, 1);
  int64_t at = 0;
  for (const uint32_t bits : {0x80000000U, 1U, 0x7fa00001U, 0xff800000U})
    value.base<float>()[at += value.NumElements() / 5] = std::bit_cast<float>(bits);
  return value;
}

TEST(WeightStore, RebuildsEveryLayoutExactly) {
  struct Case {
    std::string op;
    TensorShape x;
    TensorShape w;
    Attrs attrs;
  };
  const auto conv = [](int64_t stride) { return Attrs{{"strides", Dims{1, stride, stride, 1}}, {"padding", "SAME"}}; };
  const Case cases[] = {{"MatMul", {3, 301}, {301, 77}, {}},
                        {"MatMul", {3, 301}, {77, 301}, {{"transpose_b", true}}},
                        {"MatMul", {2, 1501}, {1501, 1403}, {}},
                        {"MatMul", {2, 1501}, {1403, 1501}, {{"transpose_b", true}}},
                        {"BatchMatMulV2", {5, 4, 90}, {5, 90, 41}, {}},
                        {"Conv2D", {1, 9, 9, 50}, {3, 3, 50, 45}, conv(2)},
                        {"Conv2D", {1, 4, 4, 200}, {1, 1, 200, 99}, conv(1)}};
  for (const auto& [op, x_shape, w_shape, attrs] : cases) {
    for (const bool has_epilogue : {false, true}) {
      SCOPED_TRACE(Format("{} {} {}", op, w_shape, has_epilogue));
      TestGraph g({.threads = 2});
      const Tensor input = Random(DT_FLOAT, x_shape, 2);
      const Tensor ordinary = Random(DT_FLOAT, w_shape, 3, 0, 1);
      const Weight w(g, ordinary);
      const std::string x = g.Placeholder(DT_FLOAT);
      std::string y = g.Op(op, {x, w.read}, attrs);
      Tensor want = Reference(op, input, ordinary, attrs);
      if (has_epilogue) {
        y = g.Op("Relu", {y});
        want = RunOp("Relu", {want});
      }
      EXPECT_TRUE(Near(g.Run({{x, input}}, {y})[0], want, 1e-4));
      w.Assign(Awkward(w_shape));
      g.Run({{x, input}}, {y});
      EXPECT_TRUE(w.IsShed());
      EXPECT_TRUE(SameBits(g.Fetch(w.read), Awkward(w_shape)));
      EXPECT_TRUE(w.IsShed()) << "one read leaves no second copy";
    }
  }
}

TEST(WeightStore, GivesPagesBack) {
  const Tensor want = Random(DT_FLOAT, {1 << 18}, 1);
  Tensor elements = DeepCopy(want);
  char* middle = elements.base<char>() + (1 << 19);
  const auto is_in_memory = [page = middle - reinterpret_cast<uintptr_t>(middle) % getpagesize()] {
    unsigned char state = 0;
    return mincore(page, 1, &state) == 0 && (state & 1) != 0;
  };
  const std::shared_ptr<StoredWeight> weight = StoredWeight::Of(elements);
  const Tensor stand_in = weight->StandIn(want.shape());
  elements.Release();
  weight->Shed();
  EXPECT_TRUE(is_in_memory()) << "nothing could rebuild it";
  weight->SetRebuild([&](Tensor& to) { CopyElements(to, 0, want, 0, want.NumElements()); });
  elements = PlainValue(stand_in);
  weight->Shed();
  EXPECT_TRUE(SameBits(elements, want)) << "a tensor has it";
  elements.Release();
  weight->Shed();
  EXPECT_FALSE(is_in_memory());
  EXPECT_TRUE(SameBits(PlainValue(stand_in), want));
}

struct Layer : testing::Test {
  Tensor Run() { return g.Run({{x, input}}, {y})[0]; }

  TestGraph g;
  const Tensor value = Random(DT_FLOAT, {200, 200}, 1);
  const Tensor input = Random(DT_FLOAT, {2, 200}, 2);
  const Weight w{g, value};
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string y = g.Op("MatMul", {x, w.read});
};

TEST_F(Layer, ServesOtherSignatures) {
  const Tensor first = Run();
  const std::string again = g.Op("Tanh", {y});
  EXPECT_TRUE(Near(g.Run({{x, input}}, {again})[0], RunOp("Tanh", {first})));
  EXPECT_TRUE(w.IsShed());
  const Attrs turned = {{"transpose_b", true}};
  EXPECT_TRUE(
      Near(g.Run({{x, input}}, {g.Op("MatMul", {x, w.read}, turned)})[0], Reference("MatMul", input, value, turned)));
  EXPECT_TRUE(w.IsShed());
  EXPECT_TRUE(SameBits(g.Fetch(g.Op("Neg", {w.read})), RunOp("Neg", {value})));
  EXPECT_TRUE(SameBits(g.Run({{x, value}}, {g.Op("Mul", {x, w.read})})[0], Reference("Mul", value, value)));
  EXPECT_TRUE(SameBits(Run(), first));
}

TEST_F(Layer, StaysPlainForAConstantReader) {
  Run();
  for (int i = 0; i < 8; ++i) EXPECT_TRUE(SameBits(g.Fetch(w.read), value));
  EXPECT_FALSE(w.IsShed());
}

TEST_F(Layer, SharesWithATwinUntilEitherChanges) {
  const Weight twin(g, value);
  RunTarget(g, g.Op("AssignVariableOp", {twin.handle, w.read}));
  const Tensor first = Run();
  EXPECT_TRUE(w.IsShed() && twin.IsShed());
  RunTarget(g, g.Op("AssignSubVariableOp", {twin.handle, g.Constant(value)}));
  EXPECT_TRUE(SameBits(g.Fetch(twin.read), Zeros(DT_FLOAT, value.shape())));
  EXPECT_TRUE(SameBits(g.Fetch(w.read), value));
  EXPECT_TRUE(SameBits(Run(), first));
}

TEST_F(Layer, IsUpdatedAfterPacking) {
  Run();
  RunTarget(g, g.Op("AssignAddVariableOp", {w.handle, g.Constant(value)}));
  const Tensor twice = Reference("AddV2", value, value);
  EXPECT_TRUE(Near(Run(), Reference("MatMul", input, twice)));
  EXPECT_TRUE(SameBits(g.Fetch(w.read), twice));
}

TEST_F(Layer, JoinedWeightsAreHeldOnce) {
  const Tensor other_value = Awkward({200, 90});
  const Weight other(g, other_value);
  const std::string z = g.Op("MatMul", {x, other.read});
  for (int round = 0; round < 2; ++round) {
    w.Assign(value);
    ASSERT_THAT(g.impl().StepsOf({{x, input}}, {y, z}), Contains("MatMul").Times(1));
    EXPECT_TRUE(Near(g.Run({{x, input}}, {y, z})[0], Reference("MatMul", input, value)));
    EXPECT_TRUE(w.IsShed() && other.IsShed());
  }
  EXPECT_TRUE(SameBits(g.Fetch(w.read), value));
  EXPECT_TRUE(SameBits(g.Fetch(other.read), other_value));
}

TEST_F(Layer, AssigningFreesWhatOtherSignaturesDerived) {
  Run();
  g.Run({{x, input}}, {g.Op("Tanh", {y})});
  const std::weak_ptr<StoredWeight> old = w.Stored();
  ASSERT_FALSE(old.expired());
  w.Assign(value);
  EXPECT_TRUE(old.expired());
}

TEST_F(Layer, IsAConstantAgainOnceAtRest) {
  const auto steps = [&] { return g.impl().StepsOf({{x, input}}, {y}); };
  for (int i = 0; i < 600; ++i) {
    w.Assign(value);
    const std::vector<std::string> ran = steps();
    ASSERT_EQ(std::ranges::count(ran, "ReadVariableOp"), i < 3 ? 0 : 1);
  }
  for (int i = 0; i < 600; ++i) Run();
  EXPECT_THAT(steps(), Not(Contains("ReadVariableOp")));
  EXPECT_TRUE(w.IsShed());
}

TEST(WeightStore, ReadersSeeWholeValuesWhileOthersPackAndAssign) {
  const Tensor values[] = {Random(DT_FLOAT, {200, 200}, 1), Random(DT_FLOAT, {200, 200}, 2)};
  const Tensor input = Random(DT_FLOAT, {2, 200}, 3);
  const Tensor products[] = {Reference("MatMul", input, values[0]), Reference("MatMul", input, values[1])};
  for (int round = 0; round < 10; ++round) {
    TestGraph g;
    const Weight w(g, values[0]);
    const std::string x = g.Placeholder(DT_FLOAT);
    const std::string y = g.Op("MatMul", {x, w.read});
    const auto multiply = [&] {
      for (int i = 0; i < 30; ++i) {
        const Tensor got = g.Run({{x, input}}, {y})[0];
        EXPECT_TRUE(Near(got, products[0]) || Near(got, products[1]));
      }
    };
    const std::jthread callers[] = {std::jthread(multiply), std::jthread(multiply)};
    for (int i = 0; i < 6; ++i) {
      EXPECT_TRUE(SameBits(g.Fetch(w.read), values[i % 2]));
      w.Assign(values[1 - i % 2]);
      g.Run({{x, input}}, {y});
    }
  }
}

TEST(WeightStore, UpdatesATableWhereItLies) {
  TestGraph g;
  const Weight table(g, Zeros(DT_FLOAT, {8192, 64}));
  const std::string ids = g.Placeholder(DT_INT32);
  const Tensor row = Vec<int32_t>({5});
  const std::string lookups[] = {g.Op("ResourceGather", {table.handle, ids}, {{"dtype", DT_FLOAT}}),
                                 g.Op("GatherV2", {g.Op("Identity", {table.read}), ids, g.Constant(Tensor(0))})};
  const std::string update = g.Op("ResourceScatterAdd", {table.handle, g.Constant(row), g.Constant(Tensor(1.0F))});
  const void* place = table.variable.Read().data();
  for (int i = 0; i < 3; ++i) {
    for (const std::string& lookup : lookups) EXPECT_EQ(g.Run({{ids, row}}, {lookup})[0].base<float>()[7], i);
    RunTarget(g, update);
    EXPECT_EQ(table.variable.Read().data(), place);
  }
  std::atomic<bool> done{false};
  const std::jthread reader([&] {
    while (!done) g.Run({{ids, row}}, {lookups[0]});
  });
  for (int i = 0; i < 200; ++i) {
    RunTarget(g, update);
    EXPECT_EQ(table.variable.Read().data(), place);
  }
  done = true;
}

// The bytes of the process that are in memory.
int64_t Resident() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") {
  }
  int64_t kilobytes = 0;
  status >> kilobytes;
  return kilobytes << 10;
}

TEST(WeightStore, FoldingKeepsOnlyTheEndOfAChain) {
  constexpr int kLinks = 40;
  TestGraph g;
  const Tensor value = Random(DT_FLOAT, {1 << 20}, 1);
  const Weight w(g, value);
  const std::string x = g.Placeholder(DT_FLOAT);
  std::vector<std::string> chain = {w.read};
  for (int i = 0; i < kLinks; ++i) chain.push_back(g.Op("Identity", {g.Op("Neg", {chain.back()})}));
  const auto run = [&](int link) { return g.Run({{x, Tensor(1.0F)}}, {g.Op("Mul", {x, chain[link]})})[0]; };
  const int64_t before = Resident();
  EXPECT_TRUE(SameBits(run(kLinks), value));
  EXPECT_TRUE(SameBits(run(kLinks), value));
  EXPECT_LT(Resident() - before, kLinks / 2 * static_cast<int64_t>(ByteSize(value)));
  // What was freed is computed again for a plan that ends there.
  EXPECT_TRUE(SameBits(run(21), RunOp("Neg", {value})));
  EXPECT_TRUE(SameBits(run(8), value));
}

TEST(WeightStore, InterruptedFoldingGoesOnFromWhereItWas) {
  constexpr int kLinks = 300;
  TestGraph g;
  const Tensor value = Random(DT_FLOAT, {1 << 20}, 1);
  const Weight w(g, value);
  std::string end = w.read;
  for (int i = 0; i < kLinks; ++i) end = g.Op("Neg", {end});
  // Each attempt folds at least one more link, however slow the machine is. Then the plan's own step is cancelled.
  const std::string x = g.Placeholder(DT_FLOAT);
  const std::string y = g.Op("Mul", {x, end});
  const std::atomic<bool> cancelled{true};
  Status status;
  for (int attempt = 0; attempt <= kLinks + 1 && status.message().find(y) == std::string::npos; ++attempt)
    status = Catch([&] { g.impl().Run({{x, Tensor(1.0F)}}, {y}, {}, {.cancelled = &cancelled}); });
  EXPECT_THAT(std::string(status.message()), testing::HasSubstr(y));
  EXPECT_TRUE(SameBits(g.Run({{x, Tensor(1.0F)}}, {y})[0], value));
}

TEST(WeightStore, AFewImagesShareOneLayout) {
  for (const auto& [size, channels] : {std::pair{7, 512}, {14, 256}, {28, 128}}) {
    const simd::ConvAxis axis = {.input = size, .size = 3, .pad = 1, .output = size};
    const auto layout = [&](int64_t batch) {
      return simd::ChooseConvolver({batch, {{{}, axis, axis}}, channels, channels}, true)->WeightLayout();
    };
    EXPECT_EQ(layout(2), layout(1));
    EXPECT_EQ(layout(3), layout(1));
  }
}

}  // namespace
}  // namespace runnel::test
