// Attention, a head and a few queries at a time, so that the scores never leave the core's cache.

#include <algorithm>
#include <cstring>
#include <optional>

#include "ops/fused/fused.h"
#include "ops/fused/interval.h"
#include "ops/op.h"
#include "simd/gemm.h"
#include "simd/isa.h"
#include "simd/rows.h"

namespace runnel {
namespace {

enum Operand : int { kQueries, kKeys, kValues };

// Where head `index` starts, for strides whose last two belong to the matrices.
int64_t HeadOffset(const Dims& sizes, const Dims& strides, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = sizes.size() - 2; axis-- > 0; index /= sizes[axis]) offset += index % sizes[axis] * strides[axis];
  return offset;
}

int64_t RowOf(const Dims& matrices) { return matrices[matrices.size() - 2]; }

class Attention {
 public:
  explicit Attention(KernelContext& k)
      : plan_(k.attrs().Opaque<AttentionPlan>(kPlanAttr)),
        views_(k.attrs().Opaque<std::vector<View>>(kViewsAttr)),
        queries_(RowOf(views_[kQueries].sizes)),
        depth_(views_[kQueries].sizes.back()),
        keys_(views_[kKeys].sizes.back()),
        width_(views_[kValues].sizes.back()),
        heads_(plan_.shape.num_elements() / (queries_ * width_)),
        data_(views_.size()) {
    CheckViews(k, views_);
    // Whole tiles of scores in half of L1, but enough to repay reading the keys from further away.
    const auto fitting = static_cast<int64_t>(simd::Caches().l1 / 2 / sizeof(float)) / keys_;
    block_ = std::min(queries_, std::clamp<int64_t>(fitting / 12 * 12, 24, 96));
    blocks_ = simd::DivideUp(queries_, block_);
    // Each part of a head packs the keys and values again.
    parts_ = heads_ % k.pool().threads() == 0
                 ? 1
                 : std::min(blocks_, simd::DivideUp(4 * int64_t{k.pool().threads()}, heads_));
    if (queries_ > kFewQueries) {
      packed_keys_ = simd::PackedSize(depth_, keys_);
      packed_values_ = simd::PackedSize(keys_, width_);
    }
    room_ = simd::DivideUp(packed_keys_ + packed_values_ + block_ * keys_, 16) * 16;
  }

  void operator()(KernelContext& k) {
    for (int i = 0; i < std::ssize(views_); ++i) data_[i] = ViewData(k, i, views_[i]);
    float* out = k.output(0).base<float>();
    const double scores = static_cast<double>(heads_ * (queries_ + 2)) * static_cast<double>(keys_);
    ThreadPool& pool = k.pool().WorthSplitting(scores * static_cast<double>(depth_ + width_ + 32) / 16)
                           ? k.pool()
                           : ThreadPool::Serial();
    auto* scratch = k.Scratch<float>(room_ * pool.threads());
    pool.Run(heads_ * parts_, [&](int64_t task, int worker) {
      RunHead(task / parts_, simd::ShareOf(blocks_, parts_, task % parts_), scratch + worker * room_, out);
    });
  }

 private:
  // So few read the keys and values where they lie.
  static constexpr int64_t kFewQueries = 4;

  template <class T = float>
  const T* HeadOf(int view, int64_t head) const {
    return static_cast<const T*>(data_[view]) + HeadOffset(views_[view].sizes, views_[view].strides, head);
  }

  simd::RightMatrix RightOf(int view, int64_t head, float* room) const {
    const View& v = views_[view];
    const simd::RightMatrix matrix{HeadOf(view, head), RowOf(v.strides), v.strides.back()};
    if (queries_ <= kFewQueries) return matrix;
    simd::PackRows(matrix, {0, RowOf(v.sizes)}, RowOf(v.sizes), v.sizes.back(), room);
    return simd::RightMatrix::Packed(room);
  }

  // Some queries of one head, with their scores for the first `keys` keys.
  struct Block {
    int64_t head;
    simd::Range rows;
    int64_t keys;
    float* scores;
  };

  template <class T>
  const T* OperandOf(const AttentionPlan::Step& step, const Block& block, int64_t row) const {
    return HeadOf<T>(step.view, block.head) + row * RowOf(views_[step.view].strides);
  }

  // The number of keys up to the last that `step` seems to show to a query of the block. It is only a guess.
  int64_t KeysShownBy(const AttentionPlan::Step& step, const Block& block) const {
    constexpr float kHidden = -1e3F;
    const bool adds = step.binary == simd::Binary::kAdd;
    if (!adds && !(step.selects() && step.fill <= kHidden)) return keys_;
    const Dims& strides = views_[step.view].strides;
    if (strides.back() == 0) return keys_;
    int64_t shown = 0;
    const int64_t first = RowOf(strides) == 0 ? block.rows.end - 1 : block.rows.begin;
    for (int64_t row = block.rows.end - 1; row >= first && shown + simd::PanelWidth() <= keys_; --row) {
      int64_t count = keys_;
      if (adds) {
        const auto* bias = OperandOf<float>(step, block, row);
        while (count > shown && bias[count - 1] <= kHidden) --count;
      } else {
        const auto* mask = OperandOf<bool>(step, block, row);
        const void* last = memrchr(mask, step.keep ? 1 : 0, keys_);
        count = last != nullptr ? static_cast<const bool*>(last) - mask + 1 : 0;
      }
      shown = std::max(shown, count);
    }
    return shown > 0 ? shown : keys_;
  }

  // Whole panels of keys, after which a causal or padding mask seems to hide all. A few queries take all the keys,
  // since showing that the others do not matter means reading them.
  int64_t ShownKeys(const Block& block) const {
    const int64_t panel = simd::PanelWidth();
    const auto keeps_zeros = [](const AttentionPlan::Step& step) { return step.selects() && step.fill == 0; };
    if (queries_ <= kFewQueries || keys_ <= panel || !std::ranges::all_of(plan_.after, keeps_zeros)) return keys_;
    int64_t shown = keys_;
    for (const AttentionPlan::Step& step : plan_.before) shown = std::min(shown, KeysShownBy(step, block));
    return shown + panel <= keys_ ? simd::DivideUp(shown, panel) * panel : keys_;
  }

  // Of what `step` makes of the scores that the block leaves out.
  Interval BoundSkipped(const AttentionPlan::Step& step, const Block& block, const Interval& scores) const {
    if (step.unary != simd::Unary::kNone) return runnel::Apply(step.unary, scores);
    const Dims& strides = views_[step.view].strides;
    const int64_t start = block.keys * strides.back();
    const int64_t count = strides.back() == 0 ? 1 : keys_ - block.keys;
    if (!step.selects()) {
      const float* operand = OperandOf<float>(step, block, block.rows.begin) + start;
      return runnel::Apply(step.binary, scores, IntervalOf(operand, block.rows.size(), RowOf(strides), count, 1));
    }
    const Interval fill = {step.fill, step.fill};
    for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
      if (std::memchr(OperandOf<bool>(step, block, row) + start, step.keep ? 1 : 0, count) != nullptr)
        return Hull(scores, fill);
    }
    return fill;
  }

  // Of all the elements of one head's keys and values.
  struct HeadBounds {
    Interval keys;
    Interval values;
  };

  // Whether the keys that the block leaves out would have added exactly nothing: their values are finite, and each
  // query has a score so far above theirs that their weights are zero.
  bool MaySkip(const Block& block, const HeadBounds& head) const {
    // The exponential of anything below -104 is zero, even with denormals.
    constexpr double kMargin = 128;
    const Dims& strides = views_[kQueries].strides;
    const Interval queries = IntervalOf(HeadOf(kQueries, block.head) + block.rows.begin * RowOf(strides),
                                        block.rows.size(), RowOf(strides), depth_, strides.back());
    Interval skipped = SumOfProducts(queries, head.keys, depth_);
    for (const AttentionPlan::Step& step : plan_.before) skipped = BoundSkipped(step, block, skipped);
    if (!head.values.is_finite() || !skipped.is_known()) return false;
    for (int64_t r = 0; r < block.rows.size(); ++r) {
      const Span<const float> row(block.scores + r * block.keys, block.keys);
      if (std::ranges::none_of(row, [&](double score) { return score - skipped.high > kMargin; })) return false;
    }
    return true;
  }

  void Select(const AttentionPlan::Step& step, const Block& block) const {
    const auto* mask = OperandOf<bool>(step, block, block.rows.begin);
    const Dims& strides = views_[step.view].strides;
    float* scores = block.scores;
    for (int64_t r = 0; r < block.rows.size(); ++r, scores += block.keys, mask += RowOf(strides)) {
      if (strides.back() == 0) {
        if (*mask != step.keep) std::fill_n(scores, block.keys, step.fill);
      } else if (step.keep) {
        simd::Blend(mask, scores, 1, &step.fill, 0, scores, block.keys);
      } else {
        simd::Blend(mask, &step.fill, 0, scores, 1, scores, block.keys);
      }
    }
  }

  void Apply(const AttentionPlan::Step& step, const Block& block) const {
    float* scores = block.scores;
    const int64_t count = block.rows.size() * block.keys;
    if (step.selects()) return Select(step, block);
    if (step.unary != simd::Unary::kNone) return LoopOf(step.unary)(scores, scores, scores, count);
    const Dims& strides = views_[step.view].strides;
    const simd::ElementLoop loop =
        LoopOf(step.binary, strides.back() == 0 ? simd::Repeat::kSecond : simd::Repeat::kNeither);
    const auto* operand = OperandOf<float>(step, block, block.rows.begin);
    if (RowOf(strides) == block.keys * strides.back()) return loop(scores, operand, scores, count);
    for (; scores < block.scores + count; scores += block.keys, operand += RowOf(strides))
      loop(scores, operand, scores, block.keys);
  }

  void WeighValues(const Block& block, const simd::RightMatrix& values, float* out) const {
    // The panels of packed values are as deep as all the keys.
    const int64_t part = values.is_packed && block.keys < keys_ ? simd::PanelWidth() : width_;
    for (int64_t column = 0; column < width_; column += part) {
      const simd::RightMatrix right = column == 0 ? values : simd::RightMatrix::Packed(values.data + column * keys_);
      simd::Multiply({.rows = block.rows.size(),
                      .columns = std::min(part, width_ - column),
                      .depth = block.keys,
                      .a = {block.scores, {block.keys}},
                      .b = right,
                      .c = out + block.rows.begin * RowOf(plan_.strides) + column,
                      .c_rows = {RowOf(plan_.strides)}});
    }
  }

  void Score(const Block& block, const simd::RightMatrix& keys) const {
    const Dims& strides = views_[kQueries].strides;
    const float* queries = HeadOf(kQueries, block.head) + block.rows.begin * RowOf(strides);
    simd::Multiply({.rows = block.rows.size(),
                    .columns = block.keys,
                    .depth = depth_,
                    .a = {queries, {RowOf(strides)}, strides.back()},
                    .b = keys,
                    .c = block.scores,
                    .c_rows = {block.keys}});
    for (const AttentionPlan::Step& step : plan_.before) Apply(step, block);
  }

  void RunHead(int64_t head, simd::Range blocks, float* room, float* out) const {
    const simd::RightMatrix keys = RightOf(kKeys, head, room);
    const simd::RightMatrix values = RightOf(kValues, head, room + packed_keys_);
    out += HeadOffset(views_[kQueries].sizes, plan_.strides, head);
    std::optional<HeadBounds> bounds;
    for (int64_t i = blocks.begin; i < blocks.end; ++i) {
      Block block{
          head, {i * block_, std::min((i + 1) * block_, queries_)}, keys_, room + packed_keys_ + packed_values_};
      block.keys = ShownKeys(block);
      if (block.keys < keys_ && !bounds)
        bounds = {IntervalOf(keys.data, 1, 0, packed_keys_, 1), IntervalOf(values.data, 1, 0, packed_values_, 1)};
      Score(block, keys);
      if (block.keys < keys_ && !MaySkip(block, *bounds)) {
        block.keys = keys_;
        Score(block, keys);
      }
      simd::Softmax(block.scores, block.scores, block.rows.size(), block.keys);
      for (const AttentionPlan::Step& step : plan_.after) Apply(step, block);
      WeighValues(block, values, out);
    }
  }

  AttentionPlan plan_;
  std::vector<View> views_;
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t width_;
  int64_t heads_;
  std::vector<const void*> data_;
  int64_t block_;   // Queries at a time.
  int64_t blocks_;  // In a head.
  int64_t parts_;   // Tasks for a head.
  // Floats of scratch memory for one thread.
  int64_t packed_keys_ = 0;
  int64_t packed_values_ = 0;
  int64_t room_;
};

void AttentionShape(ShapeContext& c) { c.set_output(0, c.attrs().Opaque<AttentionPlan>(kPlanAttr).shape); }

Kernel PrepareAttention(KernelContext& k) { return Attention(k); }

constexpr OpRecord kOps[] = {{.name = kAttention, .shape = AttentionShape, .prepare = PrepareAttention}};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
