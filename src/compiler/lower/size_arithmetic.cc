// Follows short tensors of integers through the ops with which graphs compute shapes.

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "compiler/lower/lowering.h"
#include "ops/evaluate.h"
#include "ops/moved_elements.h"

namespace runnel::ir {
namespace {

using Result = std::optional<Size>;

void SetElements(Value& value, Partial elements) {
  const int64_t largest =
      value.type == DT_INT32 ? std::numeric_limits<int32_t>::max() : std::numeric_limits<int64_t>::max();
  Dims constants;
  for (std::optional<Size>& element : elements) {
    if (element && element->is_constant()) constants.push_back(element->constant());
    // What would wrap around is left to the kernel.
    if (element && (!element->IsSimple() || element->constant() > largest || element->constant() < -largest))
      element.reset();
  }
  if (constants.size() == elements.size()) {
    value.set_constant(IntVector(constants, value.type).Reshaped(TensorShape::From(value.shape)));
  } else if (std::ranges::any_of(elements, [](const auto& element) { return element.has_value(); })) {
    value.elements = std::make_shared<const Partial>(std::move(elements));
  }
}

// For the results of arithmetic, of which those that may wrap around in an int32 are left to the kernel.
void SetComputed(Lowering& l, Value& value, Partial elements) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  const auto fits = [&](const Size& size) {
    if (size.term_count() == 1 && (size - size.constant()).AsSymbol() && std::abs(size.constant()) < kLargest / 2)
      return true;
    // For a size that depends on data, only its form can answer.
    return l.symbols.IsAtLeast(kLargest, size) == true && l.symbols.IsAtLeast(size, -kLargest) == true;
  };
  for (Result& element : elements) {
    if (element && value.type == DT_INT32 && !element->is_constant() && !(element->IsSimple() && fits(*element)))
      element.reset();
  }
  SetElements(value, std::move(elements));
}

void FollowShapes(Lowering& l) {
  for (Value* output : l.op.outputs) {
    const Value& input = l.in(output->index);
    if (!input.shape.unknown_rank() && IsShortInts(output->type, output->shape))
      SetElements(*output, AsPartial(input.dims()));
  }
}

void FollowSize(Lowering& l) {
  if (!l.in(0).shape.unknown_rank()) SetElements(*l.op.output(), {l.in(0).count()});
}

void FollowRank(Lowering& l) {
  if (!l.in(0).shape.unknown_rank()) SetElements(*l.op.output(), {l.in(0).rank()});
}

void FollowLength(Lowering& l) {
  if (l.in(0).list != nullptr) SetElements(*l.op.output(), {l.in(0).list->length});
}

void FollowSizesOp(Lowering& l) {
  const auto& op = CoreOf<SizesOp>(l.op.attrs);
  const auto dimension = [&](int symbol) { return l.in(op.places[symbol].input).dim(op.places[symbol].axis); };
  if (!IsShortInts(l.op.output()->type, op.shape) || l.op.as<Sizes>() == nullptr) return;
  Partial elements;
  for (const Size& element : op.elements) elements.emplace_back(element.Substitute(dimension));
  SetElements(*l.op.output(), std::move(elements));
}

template <int kNumber>
void FollowLike(Lowering& l) {
  constexpr int64_t kMostElements = 1 << 16;
  Value& output = *l.op.output();
  if (l.op.as<Spelling>() == nullptr || !output.shape.IsFullyDefined() || output.shape.num_elements() > kMostElements)
    return;
  Tensor filled(DT_INT32, TensorShape::From(output.shape));
  std::ranges::fill(filled.values<int32_t>(), kNumber);
  output.set_constant(CastTo(filled, output.type));
}

void FollowMoves(Lowering& l) {
  const auto is_short = [](const Value* output) { return IsShortInts(output->type, output->shape); };
  if (!std::ranges::all_of(l.op.outputs, is_short)) return;
  const MovedInputs moved = MovedInputs::Of(l.op.type(), static_cast<int>(l.op.inputs.size()), false);
  std::vector<PartlyKnown<Result>> inputs;
  bool knows_any = false;
  for (int i = 0; i < std::ssize(l.op.inputs); ++i) {
    const Value& input = l.in(i);
    if (moved.Has(i) ? !IsShortInts(input.type, input.shape) : !input.is_constant()) return;
    inputs.push_back(moved.Has(i)
                         ? PartlyKnown<Result>{*l.elements(i), Tensor(input.type, TensorShape::From(input.shape))}
                         : PartlyKnown<Result>{{}, *input.constant});
    knows_any = knows_any || std::ranges::any_of(inputs.back().elements, &Result::has_value);
  }
  if (!knows_any) return;
  const auto run = [&](Span<const Tensor> stand_ins) { return EvaluateOp(l.op, stand_ins, l.inference.environment); };
  std::vector<PartlyKnown<Result>> results = MoveElements(moved, inputs, run);
  for (Value* output : l.op.outputs) {
    Partial& elements = results[output->index].elements;
    l.op.is("Cast") ? SetComputed(l, *output, std::move(elements)) : SetElements(*output, std::move(elements));
  }
}

Result Add(Symbols& /*symbols*/, const Size& a, const Size& b) { return a + b; }
Result Subtract(Symbols& /*symbols*/, const Size& a, const Size& b) { return a - b; }
Result Multiply(Symbols& /*symbols*/, const Size& a, const Size& b) { return a * b; }

Result FloorDiv(Symbols& symbols, const Size& a, const Size& b) {
  if (symbols.IsAtLeast(b, 1) != true) return std::nullopt;
  return b.is_constant() ? a.FloorDiv(b.constant()) : a.ExactDiv(b);
}

Result FloorMod(Symbols& symbols, const Size& a, const Size& b) {
  const Result quotient = FloorDiv(symbols, a, b);
  return quotient ? Result(a - b * *quotient) : std::nullopt;
}

template <bool kLarger>
Result Extreme(Symbols& symbols, const Size& a, const Size& b) {
  if ((b - a).IsNeverNegative()) return kLarger ? b : a;
  // A tie goes to the size that is not a constant, so that a batch of one is like any other.
  const bool keeps_a = !a.is_constant();
  const Size& kept = keeps_a ? a : b;
  const Size& other = keeps_a ? b : a;
  const std::optional<bool> wins = kLarger ? symbols.IsAtLeast(kept, other) : symbols.IsAtLeast(other, kept);
  return wins ? Result(*wins ? kept : other) : std::nullopt;
}

Result AsNumber(std::optional<bool> truth, bool negated) {
  return truth ? Result(*truth != negated ? 1 : 0) : std::nullopt;
}

template <bool kNegated>
Result Equal(Symbols& symbols, const Size& a, const Size& b) {
  return AsNumber(symbols.IsEqual(a, b), kNegated);
}

template <bool kSwapped, bool kNegated>
Result AtLeast(Symbols& symbols, const Size& a, const Size& b) {
  return AsNumber(kSwapped ? symbols.IsAtLeast(b, a) : symbols.IsAtLeast(a, b), kNegated);
}

using Function = Result (*)(Symbols&, const Size&, const Size&);

template <Function kFunction>
void FollowBinary(Lowering& l) {
  Value& output = *l.op.output();
  if ((l.in(0).elements == nullptr && l.in(1).elements == nullptr) || !output.shape.IsFullyDefined()) return;
  const std::optional<Partial> a = l.elements(0);
  const std::optional<Partial> b = l.elements(1);
  const size_t count = output.shape.num_elements();
  if (!a || !b || (a->size() != 1 && a->size() != count) || (b->size() != 1 && b->size() != count)) return;
  if (a->size() != count && b->size() != count) return;
  Partial results;
  for (size_t i = 0; i < count; ++i) {
    const Result& x = (*a)[i % a->size()];
    const Result& y = (*b)[i % b->size()];
    results.push_back(x && y ? kFunction(l.symbols, *x, *y) : std::nullopt);
  }
  if (output.type != DT_BOOL) return SetComputed(l, output, std::move(results));
  if (!Complete(results)) return;
  Tensor truths(DT_BOOL, TensorShape::From(output.shape));
  for (size_t i = 0; i < count; ++i) truths.base<bool>()[i] = results[i] == Size(1);
  output.set_constant(std::move(truths));
}

template <Function kFunction>
void FollowReduction(Lowering& l) {
  const std::optional<Extents> all = l.in(0).elements != nullptr ? l.sizes(0) : std::nullopt;
  if (!all || l.op.output()->shape.num_elements() != 1) return;
  Result result = all->front();
  for (size_t i = 1; i < all->size() && result && result->IsSimple(); ++i)
    result = kFunction(l.symbols, *result, (*all)[i]);
  SetComputed(l, *l.op.output(), {result});
}

void FollowNeg(Lowering& l) {
  if (l.in(0).elements == nullptr) return;
  Partial elements = *l.in(0).elements;
  for (Result& element : elements) element = element ? Result(*element * -1) : std::nullopt;
  SetElements(*l.op.output(), std::move(elements));
}

// The axes depend only on which dimensions are 1 and which are equal.
void FollowGradientAxes(Lowering& l) {
  const std::optional<Extents> shapes[] = {l.sizes(0), l.sizes(1)};
  if (!shapes[0] || !shapes[1]) return;
  std::vector<Tensor> inputs;
  for (const int i : {0, 1}) {
    const Extents& other = *shapes[1 - i];
    Dims stand_ins;
    for (size_t from_end = shapes[i]->size(); from_end > 0; --from_end) {
      const Size& size = *(shapes[i]->end() - static_cast<int64_t>(from_end));
      const Size facing = from_end <= other.size() ? *(other.end() - static_cast<int64_t>(from_end)) : 1;
      const std::optional<bool> is_one = l.symbols.IsEqual(size, 1);
      if (!is_one || (!*is_one && l.symbols.IsEqual(facing, 1) != true && l.symbols.IsEqual(size, facing) != true))
        return;
      stand_ins.push_back(*is_one ? 1 : 2);
    }
    inputs.push_back(IntVector(stand_ins, l.in(i).type));
  }
  if (shapes[0]->size() == shapes[1]->size() && SameContents(inputs[0], inputs[1]) && shapes[0] != shapes[1]) return;
  const std::vector<Tensor> results = EvaluateOp(l.op, inputs, l.inference.environment);
  for (Value* output : l.op.outputs) output->set_constant(results[output->index]);
}

using Followers = std::unordered_map<const OpRecord*, void (*)(Lowering&)>;

Followers AllFollowers() {
  constexpr std::pair<std::string_view, void (*)(Lowering&)> kByName[] = {
      {"Shape", FollowShapes},
      {"ShapeN", FollowShapes},
      {"Size", FollowSize},
      {"Rank", FollowRank},
      {"TensorListLength", FollowLength},
      {"ZerosLike", FollowLike<0>},
      {"OnesLike", FollowLike<1>},
      {"Add", FollowBinary<Add>},
      {"AddV2", FollowBinary<Add>},
      {"Sub", FollowBinary<Subtract>},
      {"Mul", FollowBinary<Multiply>},
      {"FloorDiv", FollowBinary<FloorDiv>},
      {"FloorMod", FollowBinary<FloorMod>},
      {"Maximum", FollowBinary<Extreme<true>>},
      {"Minimum", FollowBinary<Extreme<false>>},
      {"Equal", FollowBinary<Equal<false>>},
      {"NotEqual", FollowBinary<Equal<true>>},
      {"GreaterEqual", FollowBinary<AtLeast<false, false>>},
      {"Less", FollowBinary<AtLeast<false, true>>},
      {"LessEqual", FollowBinary<AtLeast<true, false>>},
      {"Greater", FollowBinary<AtLeast<true, true>>},
      {"Neg", FollowNeg},
      {"Sum", FollowReduction<Add>},
      {"Prod", FollowReduction<Multiply>},
      {"Max", FollowReduction<Extreme<true>>},
      {"Min", FollowReduction<Extreme<false>>},
      {"BroadcastGradientArgs", FollowGradientAxes},
  };
  Followers followers = {{&kSizesRecord, FollowSizesOp}};
  for (const auto& [name, follow] : kByName) followers[FindOpRecord(name)] = follow;
  return followers;
}

}  // namespace

void Lowering::FollowElements() {
  // Never destroyed, since a host's threads may still run sessions while it exits.
  static const Followers& followers = *new Followers(AllFollowers());
  // A view's other inputs only say what its shape has already.
  if (op.has(kView) && in(0).elements != nullptr && op.output()->shape.num_elements() == in(0).shape.num_elements()) {
    op.output()->elements = in(0).elements;
  } else if (const auto found = followers.find(op.record); found != followers.end()) {
    found->second(*this);
  } else {
    FollowMoves(*this);
  }
}

}  // namespace runnel::ir
