// Greedy selection of boxes by score, dropping or demoting those that overlap one already chosen.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/op.h"
#include "simd/short_vector.h"

namespace runnel::image {
namespace {

struct Candidate {
  float score;
  int32_t index;
  int32_t compared = 0;  // With how many of the chosen boxes the score already reckons.

  // Ties go to the earlier box.
  bool operator<(const Candidate& other) const {
    return score == other.score ? index > other.index : score < other.score;
  }
};

struct Limits {
  int64_t count;
  float overlap;
  float score = std::numeric_limits<float>::lowest();
};

// Boxes or scores, of which every `stride`-th float starts one.
struct Strided {
  const float* data;
  int64_t stride;
  const float* operator[](int64_t i) const { return data + i * stride; }
};

// Offers candidates from the best down. `accept` may lower a score, which puts that candidate back in line.
std::vector<Candidate> Select(Strided scores, int64_t count, const Limits& limits,
                              FunctionRef<bool(Candidate&, Span<const Candidate> chosen)> accept) {
  std::vector<Candidate> line, chosen;
  for (int64_t i = 0; i < count; ++i) {
    if (*scores[i] > limits.score) line.push_back({*scores[i], static_cast<int32_t>(i)});
  }
  std::make_heap(line.begin(), line.end());
  while (!line.empty() && chosen.size() < limits.count) {
    std::pop_heap(line.begin(), line.end());
    Candidate& next = line.back();
    const float score = next.score;
    if (accept(next, chosen)) {
      chosen.push_back(next);
    } else if (next.score != score && next.score > limits.score) {
      std::push_heap(line.begin(), line.end());
      continue;
    }
    line.pop_back();
  }
  return chosen;
}

// One box with ordered corners, or four side by side.
template <class V>
struct Box {
  V top, left, bottom, right, area;
};

Box<float> ReadBox(const float* corners) {
  const auto [top, bottom] = std::minmax(corners[0], corners[2]);
  const auto [left, right] = std::minmax(corners[1], corners[3]);
  return {top, left, bottom, right, (bottom - top) * (right - left)};
}

// Intersection over union; 0 where `others` is empty. `box` must not be.
template <class V>
V Overlap(const Box<float>& box, const Box<V>& others) {
  const V zero{};
  const auto common = [&](V low, V high, float own_low, float own_high) {
    const V length = (high < own_high ? high : zero + own_high) - (low > own_low ? low : zero + own_low);
    return length > zero ? length : zero;
  };
  const V shared =
      common(others.top, others.bottom, box.top, box.bottom) * common(others.left, others.right, box.left, box.right);
  return shared / (others.area + box.area - shared);
}

std::vector<Candidate> SuppressHard(Strided boxes, Strided scores, int64_t count, const Limits& limits) {
  std::vector<Box<simd::ShortVector<float>>> kept;
  return Select(scores, count, limits, [&](Candidate& next, Span<const Candidate> chosen) {
    const Box<float> box = ReadBox(boxes[next.index]);
    // Neighbours tend to score alike, so the latest choices are the likeliest to overlap.
    for (size_t i = box.area > 0 ? kept.size() : 0; i-- > 0;) {
      const auto beyond = Overlap(box, kept[i]) > limits.overlap;
      const auto halves = simd::LoadAs<simd::ShortVector<int64_t>>(&beyond);
      if ((halves[0] | halves[1]) != 0) return false;
    }
    const size_t lane = chosen.size() % 4;
    if (lane == 0) kept.emplace_back();
    auto& group = kept.back();
    group.top[lane] = box.top;
    group.left[lane] = box.left;
    group.bottom[lane] = box.bottom;
    group.right[lane] = box.right;
    group.area[lane] = box.area;
    return true;
  });
}

// Soft-NMS (Bodla et al., 2017) with Gaussian decay.
std::vector<Candidate> SuppressSoft(Strided boxes, Strided scores, int64_t count, const Limits& limits, float sigma) {
  return Select(scores, count, limits, [&](Candidate& next, Span<const Candidate> chosen) {
    const Box<float> box = ReadBox(boxes[next.index]);
    const float score = next.score;
    for (size_t i = box.area > 0 ? chosen.size() : 0; i-- > next.compared && next.score > limits.score;) {
      const float overlap = Overlap(box, ReadBox(boxes[chosen[i].index]));
      next.score *= std::exp(-0.5f / sigma * overlap * overlap);
    }
    next.compared = static_cast<int32_t>(chosen.size());
    return next.score == score;
  });
}

void RequireScalarsFrom(ShapeContext& c, int first) {
  for (int i = first; i < c.num_inputs(); ++i) c.input(i, 0);
}

void SelectionShape(ShapeContext& c) {
  const Shape boxes = c.input(0, 2);
  const int64_t count = MergeDims(boxes[0], c.input(1, 1)[0]);
  const int64_t columns = c.op() == "NonMaxSuppressionWithOverlaps" ? count : 4;
  Require(boxes.IsCompatibleWith({count, columns}), "the first input must have {} columns, but has shape {}", columns,
          boxes);
  RequireScalarsFrom(c, 2);
  int64_t length = kUnknownDim;
  if (c.attrs().BoolOr("pad_to_max_output_size", false)) {
    const std::optional<int64_t> most = c.int_value(2);
    Require(most.value_or(0) >= 0, "max_output_size must not be negative");
    length = most.value_or(kUnknownDim);
  }
  c.set_output(0, {length});
  if (c.num_outputs() == 3) c.set_output(1, {length});
  if (c.num_outputs() > 1) c.set_output(c.num_outputs() - 1, TensorShape());
}

Limits ReadLimits(KernelContext& k) {
  Limits limits{ScalarInt(k.input(2)),
                k.num_inputs() > 3 ? k.input(3).item<float>() : k.attrs().Float("iou_threshold")};
  Require(limits.count >= 0, "max_output_size must not be negative, but is {}", limits.count);
  if (k.num_inputs() > 4) limits.score = k.input(4).item<float>();
  return limits;
}

void RequireIouThreshold(float threshold) {
  Require(threshold >= 0 && threshold <= 1, "iou_threshold must be in [0, 1], but is {}", threshold);
}

// Output 0 has the indices; the last of several, their number; the middle of three, their scores.
void WriteSelection(KernelContext& k, const std::vector<Candidate>& chosen) {
  const auto count = static_cast<int64_t>(chosen.size());
  const TensorShape shape{std::max(count, k.output_shape(0)[0])};
  int32_t* indices = k.output(0, shape).base<int32_t>();
  for (int64_t i = 0; i < shape[0]; ++i) indices[i] = i < count ? chosen[i].index : 0;
  if (k.num_outputs() == 3) {
    float* scores = k.output(1, shape).base<float>();
    for (int64_t i = 0; i < shape[0]; ++i) scores[i] = i < count ? chosen[i].score : 0;
  }
  if (k.num_outputs() > 1) *k.output(k.num_outputs() - 1).base<int32_t>() = static_cast<int32_t>(count);
}

void SuppressBoxes(KernelContext& k) {
  const Limits limits = ReadLimits(k);
  RequireIouThreshold(limits.overlap);
  const float sigma = k.num_inputs() > 5 ? k.input(5).item<float>() : 0;
  Require(sigma >= 0, "soft_nms_sigma must not be negative, but is {}", sigma);
  const Strided boxes{k.input(0).base<float>(), 4}, scores{k.input(1).base<float>(), 1};
  const int64_t count = k.input(1).NumElements();
  WriteSelection(
      k, sigma > 0 ? SuppressSoft(boxes, scores, count, limits, sigma) : SuppressHard(boxes, scores, count, limits));
}

void SuppressWithOverlaps(KernelContext& k) {
  const Limits limits = ReadLimits(k);
  const int64_t count = k.input(1).NumElements();
  const Strided overlaps{k.input(0).base<float>(), count};
  const auto accept = [&](Candidate& next, Span<const Candidate> chosen) {
    return std::none_of(chosen.begin(), chosen.end(),
                        [&](const Candidate& other) { return overlaps[next.index][other.index] > limits.overlap; });
  };
  WriteSelection(k, Select({k.input(1).base<float>(), 1}, count, limits, accept));
}

void CombinedShape(ShapeContext& c) {
  const Shape boxes = MergeShapes(c.input(0), {-1, -1, -1, 4});
  const Shape scores = MergeShapes(c.input(1), {boxes[0], boxes[1], -1});
  Require(boxes[2] == 1 || boxes[2] < 0 || scores[2] < 0 || boxes[2] == scores[2],
          "there must be one box for all classes or one for each, but boxes are {} and scores {}", boxes, scores);
  RequireScalarsFrom(c, 2);
  const std::optional<int64_t> per_class = c.int_value(2), total = c.int_value(3);
  Require(per_class.value_or(1) > 0 && total.value_or(1) > 0,
          "max_output_size_per_class and max_total_size must be positive");
  int64_t length = total.value_or(kUnknownDim);
  if (c.attrs().Bool("pad_per_class")) length = std::min(length, MulDims(per_class.value_or(kUnknownDim), scores[2]));
  c.set_output(0, {scores[0], length, 4});
  c.set_output(1, {scores[0], length});
  c.set_output(2, {scores[0], length});
  c.set_output(3, {scores[0]});
}

void Combined(KernelContext& k) {
  const Shape& shape = k.input(1).shape();
  const int64_t batch = shape[0], count = shape[1], classes = shape[2], sets = k.input(0).dim_size(2);
  const Limits limits{ScalarInt(k.input(2)), k.input(4).item<float>(), k.input(5).item<float>()};
  RequireIouThreshold(limits.overlap);
  const auto boxes = [&](int64_t image, int64_t label) {
    return Strided{k.input(0).base<float>() + 4 * (image * count * sets + (sets > 1 ? label : 0)), 4 * sets};
  };
  for (int i = 0; i < 4; ++i) SetZero(k.output(i));
  if (shape.num_elements() == 0) return;
  std::vector<std::vector<Candidate>> chosen(batch * classes);
  k.pool().For(batch * classes, 20 * count, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Strided scores{k.input(1).base<float>() + i / classes * count * classes + i % classes, classes};
      chosen[i] = SuppressHard(boxes(i / classes, i % classes), scores, count, limits);
    }
  });

  const bool clip = k.attrs().Bool("clip_boxes");
  const int64_t length = k.output_shape(1)[1];
  for (int64_t image = 0; image < batch; ++image) {
    std::vector<float> scores;
    std::vector<std::pair<int64_t, int32_t>> found;  // Class and box.
    for (int64_t label = 0; label < classes; ++label) {
      for (const Candidate& candidate : chosen[image * classes + label]) {
        scores.push_back(candidate.score);
        found.emplace_back(label, candidate.index);
      }
    }
    const std::vector<Candidate> best = Select({scores.data(), 1}, std::ssize(scores), {length, 0, limits.score},
                                               [](Candidate&, Span<const Candidate>) { return true; });
    int64_t at = image * length;
    for (const Candidate& candidate : best) {
      const auto [label, index] = found[candidate.index];
      for (int i = 0; i < 4; ++i) {
        const float edge = boxes(image, label)[index][i];
        k.output(0).base<float>()[4 * at + i] = clip ? std::clamp(edge, 0.0f, 1.0f) : edge;
      }
      k.output(1).base<float>()[at] = candidate.score;
      k.output(2).base<float>()[at++] = static_cast<float>(label);
    }
    k.output(3).base<int32_t>()[image] = static_cast<int32_t>(best.size());
  }
}

constexpr OpRecord Suppression(std::string_view name, void (*run)(KernelContext&) = SuppressBoxes) {
  return {.name = name, .shape = SelectionShape, .run = run, .gradient = ZeroGradient, .flags = kHalfViaFloat};
}

constexpr OpRecord kOps[] = {
    Suppression("NonMaxSuppression"),
    Suppression("NonMaxSuppressionV2"),
    Suppression("NonMaxSuppressionV3"),
    Suppression("NonMaxSuppressionV4"),
    {.name = "NonMaxSuppressionV5", .shape = SelectionShape, .run = SuppressBoxes, .flags = kHalfViaFloat},
    Suppression("NonMaxSuppressionWithOverlaps", SuppressWithOverlaps),
    {.name = "CombinedNonMaxSuppression", .shape = CombinedShape, .run = Combined},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel::image
