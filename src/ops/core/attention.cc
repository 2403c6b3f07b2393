// Attention, a head and a few queries at a time, so that the scores never leave the core's cache.

#include <algorithm>
#include <optional>

#include "ops/core/core_ops.h"
#include "ops/core/scores.h"
#include "simd/isa.h"
#include "simd/rows.h"

namespace runnel {
namespace {

using simd::Range;

enum Operand : int { kQueries, kKeys, kValues, kFirstOfSteps };

class Attention {
 public:
  // The views are those of the op, but for the first. None is empty, unless for its depth.
  Attention(KernelContext& k, const std::vector<View>& views) : op_(CoreOf<AttentionOp>(k.attrs())), result_(views[1]) {
    for (size_t i = 2; i < views.size(); ++i) {
      CheckView(k, static_cast<int>(inputs_.size()), views[i]);
      inputs_.push_back({views[i]});
    }
    queries_ = RowOf(result_.sizes);
    depth_ = inputs_[kQueries].view.sizes.back();
    keys_ = inputs_[kKeys].view.sizes.back();
    width_ = result_.sizes.back();
    heads_ = k.output_shape(0).num_elements() / (queries_ * width_);
    // Whole tiles of scores in half of L1, but enough to repay reading the keys from further away.
    const auto fitting = static_cast<int64_t>(simd::Caches().l1 / 2 / sizeof(float)) / keys_;
    block_ = std::min(queries_, std::clamp<int64_t>(fitting / 12 * 12, 24, 96));
    blocks_ = simd::DivideUp(queries_, block_);
    // Each part of a head packs the keys and values again.
    const int64_t threads = k.pool().threads();
    parts_ = heads_ % threads == 0 ? 1 : std::min(blocks_, simd::DivideUp(4 * threads, heads_));
    if (queries_ > kFewQueries) {
      packed_keys_ = simd::PackedSize(depth_, keys_);
      packed_values_ = simd::PackedSize(keys_, width_);
    }
    room_ = simd::WholeLines(packed_keys_ + packed_values_ + block_ * keys_);
  }

  void operator()(KernelContext& k) {
    for (int i = 0; i < std::ssize(inputs_); ++i) inputs_[i].data = ViewData(k, i, inputs_[i].view);
    float* out = k.output(0).base<float>();
    const double scores = static_cast<double>(heads_ * (queries_ + 2)) * static_cast<double>(keys_);
    ThreadPool& pool = k.pool().WorthSplitting(scores * static_cast<double>(depth_ + width_ + 32) / 16)
                           ? k.pool()
                           : ThreadPool::Serial();
    if (queries_ == 1 && keys_ >= 2 * kKeysInTask) return RunOneQuery(k, pool, out);
    auto* scratch = k.Scratch<float>(room_ * pool.threads());
    pool.Run(heads_ * parts_, [&](int64_t task, int worker) {
      RunHead(task / parts_, simd::ShareOf(blocks_, parts_, task % parts_), scratch + worker * room_, out);
    });
  }

 private:
  // So few read the keys and values where they lie.
  static constexpr int64_t kFewQueries = 4;
  // Fixed, so that the order of sums does not depend on the number of threads.
  static constexpr int64_t kKeysInTask = 256;

  ScoreSteps StepsOf(const MapProgram& program) const {
    return {program, Span<const Heads>(inputs_).subspan(kFirstOfSteps)};
  }

  simd::RightMatrix MatrixAt(int input, int64_t head, int64_t row, int64_t column) const {
    const Heads& heads = inputs_[input];
    return {heads.Row(head, row) + column * heads.column_stride(), heads.row_stride(), heads.column_stride()};
  }

  simd::RightMatrix RightOf(int input, int64_t head, float* room) const {
    const Dims& sizes = inputs_[input].view.sizes;
    if (queries_ <= kFewQueries) return MatrixAt(input, head, 0, 0);
    simd::PackRows(MatrixAt(input, head, 0, 0), {0, RowOf(sizes)}, RowOf(sizes), sizes.back(), room);
    return simd::RightMatrix::Packed(room);
  }

  // Whole panels of keys, after which a causal or padding mask seems to hide all. A few queries take all the keys,
  // since showing that the others do not matter means reading them.
  int64_t ShownKeys(const Scores& scores) const {
    const int64_t panel = simd::PanelWidth();
    if (queries_ <= kFewQueries || keys_ <= panel || depth_ == 0 || !StepsOf(op_.after).KeepZeros()) return keys_;
    const int64_t shown = StepsOf(op_.before).CountShown(scores);
    return shown + panel <= keys_ ? simd::DivideUp(shown, panel) * panel : keys_;
  }

  // Of all the elements of one head's keys and values.
  struct HeadBounds {
    Interval keys;
    Interval values;
  };

  // Whether the keys after those of `scores` would have added exactly nothing: their values are finite, and each query
  // has a score so far above theirs that their weights are zero.
  bool MaySkip(const Scores& scores, const HeadBounds& head) const {
    // The exponential of anything below -104 is zero, even with denormals.
    constexpr double kMargin = 128;
    const Heads& all = inputs_[kQueries];
    const Interval queries = IntervalOf(all.Row(scores.head, scores.queries.begin), scores.queries.size(),
                                        all.row_stride(), depth_, all.column_stride());
    const Interval skipped = StepsOf(op_.before)
                                 .Bound({scores.head, scores.queries, {scores.keys.end, keys_}, nullptr},
                                        SumOfProducts(queries, head.keys, depth_));
    if (!head.values.is_finite() || !skipped.is_known()) return false;
    for (int64_t r = 0; r < scores.queries.size(); ++r) {
      const Span<const float> row(scores.data + r * scores.keys.size(), scores.keys.size());
      if (std::ranges::none_of(row, [&](double score) { return score - skipped.high > kMargin; })) return false;
    }
    return true;
  }

  void Score(const Scores& scores, const simd::RightMatrix& keys) const {
    const Heads& queries = inputs_[kQueries];
    simd::Multiply(
        {.rows = scores.queries.size(),
         .columns = scores.keys.size(),
         .depth = depth_,
         .a = {queries.Row(scores.head, scores.queries.begin), {queries.row_stride()}, queries.column_stride()},
         .b = keys,
         .c = scores.data,
         .c_rows = {scores.keys.size()}});
    StepsOf(op_.before).Apply(scores);
  }

  // `out` is the row of the first query.
  void WeighValues(const Scores& weights, const simd::RightMatrix& values, float* out) const {
    StepsOf(op_.after).Apply(weights);
    // The panels of packed values are as deep as all the keys.
    const int64_t part = values.is_packed && weights.keys.size() < keys_ ? simd::PanelWidth() : width_;
    for (int64_t column = 0; column < width_; column += part) {
      simd::Multiply({.rows = weights.queries.size(),
                      .columns = std::min(part, width_ - column),
                      .depth = weights.keys.size(),
                      .a = {weights.data, {weights.keys.size()}},
                      .b = column == 0 ? values : simd::RightMatrix::Packed(values.data + column * keys_),
                      .c = out + column,
                      .c_rows = {RowOf(result_.strides)}});
    }
  }

  void RunHead(int64_t head, Range blocks, float* room, float* out) const {
    const simd::RightMatrix keys = RightOf(kKeys, head, room);
    const simd::RightMatrix values = RightOf(kValues, head, room + packed_keys_);
    out += HeadOffset(result_, head);
    std::optional<HeadBounds> bounds;
    for (int64_t i = blocks.begin; i < blocks.end; ++i) {
      Scores scores{
          head, {i * block_, std::min((i + 1) * block_, queries_)}, {0, keys_}, room + packed_keys_ + packed_values_};
      scores.keys.end = ShownKeys(scores);
      if (scores.keys.end < keys_ && !bounds)
        bounds = {IntervalOf(keys.data, 1, 0, packed_keys_, 1), IntervalOf(values.data, 1, 0, packed_values_, 1)};
      Score(scores, keys);
      if (scores.keys.end < keys_ && !MaySkip(scores, *bounds)) {
        scores.keys.end = keys_;
        Score(scores, keys);
      }
      simd::Softmax(scores.data, scores.data, scores.queries.size(), scores.keys.size());
      WeighValues(scores, values, out + scores.queries.begin * RowOf(result_.strides));
    }
  }

  // A decoder's step has fewer heads than a large machine has cores, so its tasks are stretches of keys.
  void RunOneQuery(KernelContext& k, ThreadPool& pool, float* out) const {
    const int64_t stretches = simd::DivideUp(keys_, kKeysInTask);
    auto* all_scores = k.Scratch<float>(heads_ * (keys_ + stretches * width_));
    float* sums = all_scores + heads_ * keys_;
    const auto scores_of = [&](int64_t task) {
      const int64_t head = task / stretches;
      const int64_t first = task % stretches * kKeysInTask;
      return Scores{head, {0, 1}, {first, std::min(first + kKeysInTask, keys_)}, all_scores + head * keys_ + first};
    };
    pool.Run(heads_ * stretches, [&](int64_t task, int /*worker*/) {
      const Scores scores = scores_of(task);
      Score(scores, MatrixAt(kKeys, scores.head, 0, scores.keys.begin));
    });
    pool.For(heads_, 2 * keys_, [&](int64_t begin, int64_t end) {
      simd::Softmax(all_scores + begin * keys_, all_scores + begin * keys_, end - begin, keys_);
    });
    pool.Run(heads_ * stretches, [&](int64_t task, int /*worker*/) {
      const Scores weights = scores_of(task);
      WeighValues(weights, MatrixAt(kValues, weights.head, weights.keys.begin, 0), sums + task * width_);
    });
    for (int64_t head = 0; head < heads_; ++head) {
      float* row = out + HeadOffset(result_, head);
      const float* first = sums + head * stretches * width_;
      for (int64_t i = 1; i < stretches; ++i)
        LoopOf(simd::Binary::kAdd)(i == 1 ? first : row, first + i * width_, row, width_);
    }
  }

  const AttentionOp& op_;
  View result_;
  std::vector<Heads> inputs_;
  int64_t queries_;
  int64_t depth_;
  int64_t keys_;
  int64_t width_;
  int64_t heads_;
  int64_t block_;   // Queries at a time.
  int64_t blocks_;  // In a head.
  int64_t parts_;   // Tasks for a head.
  // Floats of scratch memory for one thread.
  int64_t packed_keys_ = 0;
  int64_t packed_values_ = 0;
  int64_t room_;
};

Kernel PrepareAttention(KernelContext& k) {
  const std::vector<View> views = DecodeViews(k.value(k.num_inputs() - 1));
  if (k.output_shape(0).num_elements() == 0 || views[2 + kKeys].sizes.back() == 0)
    return [](KernelContext& k) { SetZero(k.output(0)); };
  return Attention(k, views);
}

}  // namespace

constinit const OpRecord kAttentionRecord = {
    .name = "_Attention", .shape = FirstViewShape, .prepare = PrepareAttention};

}  // namespace runnel
