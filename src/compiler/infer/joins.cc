// The facts of values that come from several places: a merge's, and what a loop carries.

#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/infer/inference.h"

namespace runnel::ir {
namespace {

// Each nested loop multiplies the rounds that finding a fixed point takes, so deeper ones assume nothing.
constexpr int kDeepestRefinedLoop = 4;
// After so many rounds, dimensions that change are no longer taken to change together.
constexpr int kRoundsForGroups = 6;

// The dimensions that a loop carries, sorted by how they grow. Those of one group keep the differences that they start
// with, as a decoder's keys, values and mask do, so the first of them is the root of a symbol for all. Group 0 does not
// grow at all. Groups only ever split, so this comes to an end.
class Growth {
 public:
  struct Dimension {
    Value* argument;
    int axis;
    Size initial;
    int group = 0;
  };

  void Add(Value* argument, const Extents& initial) {
    for (int axis = 0; axis < std::ssize(initial); ++axis) dimensions_.push_back({argument, axis, initial[axis]});
  }
  void Remove(const Value* argument) {
    std::erase_if(dimensions_, [&](const Dimension& dimension) { return dimension.argument == argument; });
  }

  // Gives the arguments their dimensions.
  void Assume(Symbols& symbols) const {
    std::map<int, const Dimension*> leaders;
    Extents dims;
    for (size_t i = 0; i < dimensions_.size(); ++i) {
      const auto& [argument, axis, initial, group] = dimensions_[i];
      const Dimension& leader = *leaders.try_emplace(group, &dimensions_[i]).first->second;
      if (axis == 0) argument->sized_by.clear();
      if (group != 0) argument->sized_by.push_back(leader.argument);
      dims.push_back(group == 0 ? initial : symbols.Of(leader.argument, leader.axis) + initial - leader.initial);
      if (i + 1 == dimensions_.size() || dimensions_[i + 1].axis == 0) argument->set_dims(std::exchange(dims, {}));
    }
  }

  // Splits the groups by what one iteration adds to each dimension. Returns whether any was split.
  bool Split(bool into_singles) {
    std::map<std::tuple<int, Size, int64_t>, int> groups = {{{0, 0, 0}, 0}};
    std::map<int, int> successors = {{0, 0}};
    bool is_split = false;
    for (Dimension& dimension : dimensions_) {
      const Value& next = *dimension.argument->argument_of->last->inputs[Op::kFirstCarried + dimension.argument->index];
      const Size step = next.never ? 0 : next.dim(dimension.axis) - dimension.argument->dim(dimension.axis);
      const bool is_alone = into_singles && (dimension.group != 0 || step != 0);
      const int64_t mark = is_alone ? 1 + (&dimension - dimensions_.data()) : 0;
      const int group =
          groups.try_emplace({dimension.group, step, mark}, static_cast<int>(groups.size())).first->second;
      is_split = successors.try_emplace(dimension.group, group).first->second != group || is_split;
      dimension.group = group;
    }
    return is_split;
  }

 private:
  std::vector<Dimension> dimensions_;  // Argument by argument.
};

}  // namespace

Inference::Joined Inference::Join(const Joined& a, const Value& b, const Op& op) const {
  if (b.never) return a;
  const auto forget = [&](std::optional<Size>& size) {
    if (size && !symbols.IsAvailable(*size, op)) size.reset();
  };
  const auto forget_all = [&](Outline& outline) {
    if (outline) std::ranges::for_each(*outline, forget);
  };
  Joined joined = {false, a.aliases_variable || b.aliases_variable,
                   a.never ? b.outline() : CommonOutline(a.outline, b.outline()), std::nullopt};
  forget_all(joined.outline);
  if (b.list == nullptr || !(a.never || a.list)) return joined;
  ListFacts& list = joined.list.emplace(a.never ? *b.list : *a.list);
  if (list.length != b.list->length) list.length.reset();
  if (b.list->item) list.item = list.item ? CommonOutline(*list.item, *b.list->item) : *b.list->item;
  if (list.declared != b.list->declared || list.declared_type != b.list->declared_type) list.declared.reset();
  forget(list.length);
  if (list.item) forget_all(*list.item);
  if (std::optional<Outline> declared = list.declared) {
    forget_all(*declared);
    if (declared != list.declared) list.declared.reset();
  }
  return joined;
}

void Inference::Adopt(Value& value, const Joined& joined) {
  static_cast<Facts&>(value) = {.list = joined.list ? std::make_shared<ListFacts>(*joined.list) : nullptr,
                                .never = joined.never,
                                .aliases_variable = joined.aliases_variable};
  SetOutline(value, joined.outline);
}

void Inference::InferMerge(Op& op) {
  const size_t ways = op.inputs.size() / 2;
  std::vector<size_t> open;
  for (size_t way = 0; way < ways; ++way) {
    if (KnownTruth(op.inputs[ways + way]) != false) open.push_back(way);
  }
  op.outputs[1]->shape = TensorShape();
  if (open.size() == 1) {
    static_cast<Facts&>(*op.output()) = *op.inputs[open[0]];
    op.outputs[1]->set_constant(Tensor(static_cast<int32_t>(open[0])));
    return;
  }
  Joined joined;
  for (const size_t way : open) joined = Join(joined, *op.inputs[way], op);
  Adopt(*op.output(), joined);
}

// Assumes that the carried values keep the facts that they start with, and gives way until that holds.
void Inference::InferLoop(Op& loop) {
  const Region& body = *loop.body;
  const size_t carried = loop.inputs.size();
  const bool refines = ++loop_depth_ <= kDeepestRefinedLoop;
  // Of their outlines, only the rank counts: `growth` has the dimensions.
  std::vector<Joined> assumed(carried);
  Growth growth;
  for (size_t i = 0; i < carried; ++i) {
    assumed[i] = refines ? Join({}, *loop.inputs[i], loop) : Joined{.never = false, .aliases_variable = true};
    if (assumed[i].outline) growth.Add(body.arguments[i], loop.inputs[i]->dims());
  }
  for (int round = 0;; ++round) {
    for (size_t i = 0; i < carried; ++i) {
      if (assumed[i].outline) std::ranges::fill(*assumed[i].outline, 0);
      Adopt(*body.arguments[i], assumed[i]);
    }
    growth.Assume(symbols);
    for (Op* op = body.first; op != nullptr; op = op->next) Infer(*op);
    bool changed = false;
    for (size_t i = 0; i < carried; ++i) {
      Joined joined = Join(assumed[i], *body.last->inputs[Op::kFirstCarried + i], loop);
      if (assumed[i].never) joined.outline.reset();
      if (joined.outline) joined.outline = assumed[i].outline;
      if (assumed[i].outline && !joined.outline) growth.Remove(body.arguments[i]);
      changed = changed || joined != assumed[i];
      assumed[i] = std::move(joined);
    }
    if (!growth.Split(round >= kRoundsForGroups) && !changed) break;
  }
  --loop_depth_;
  for (Value* result : loop.outputs)
    Adopt(*result, Join({}, *body.last->inputs[Op::kFirstCarried + carried + result->index], loop));
}

}  // namespace runnel::ir
