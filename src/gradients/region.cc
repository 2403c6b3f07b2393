#include "gradients/region.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "base/stack.h"
#include "base/tensor_util.h"
#include "graph/tensor_proto.h"

namespace runnel::gradients {
namespace {

constexpr int kMostDepth = 200;

// Axes, shapes and factors are written again where they are needed, so that they stay constants. Weights are not.
std::optional<Tensor> SmallConstant(const Node& node) {
  constexpr int64_t kMostElements = 64;
  const TensorProto* proto = nullptr;
  if (!node.IsConstant() || !TryGetNodeAttr(node.attrs(), "value", &proto)) return std::nullopt;
  double elements = 1;
  for (const auto& dim : proto->tensor_shape().dim()) elements *= static_cast<double>(dim.size());
  return elements <= kMostElements ? std::optional(TensorFromProto(*proto)) : std::nullopt;
}

std::vector<Choice> Without(Condition condition, int selector) {
  std::vector<Choice> rest = *condition;
  std::erase_if(rest, [&](const Choice& choice) { return choice.selector == selector; });
  return rest;
}

}  // namespace

Region::Region(Work& work, Body& body, Frame& frame, const Scope& scope, const Link& link)
    : work_(work),
      body_(body),
      frame_(frame),
      scope_(scope),
      link_(link),
      depth_(link.parent != nullptr ? link.parent->depth_ + 1 : 0) {
  if (depth_ > kMostDepth)
    Fail(StatusCode::kResourceExhausted, "loops and calls are nested more than {} deep", kMostDepth);
  RequireStackFor(depth_, "loops and calls");
}

Expr Region::See(OutputTensor tensor) {
  if (const auto found = seen_.find(Key(tensor)); found != seen_.end()) return found->second;
  const Expr value = Fetch(tensor);
  return seen_[Key(tensor)] = value;
}

// Any tensor of the user's graph may be fed, so only within functions and loops is one replaced by its source.
Expr Region::Fetch(OutputTensor tensor) {
  if (link_.parent == nullptr) {
    const Expr outside = See(work_.tape.Existing(body_, tensor));
    if (auto constant = SmallConstant(*tensor.node)) draft().SetValue(outside, *std::move(constant));
    return outside;
  }
  tensor = SkipIdentities(tensor);
  while (IsSwitchLike(*tensor.node)) tensor = SkipIdentities(InputOf(*tensor.node, 0));
  if (const auto found = seen_.find(Key(tensor)); found != seen_.end()) return found->second;
  if (const auto found = invariants_.find(Key(tensor)); found != invariants_.end()) {
    return link_.parent->See(found->second);
  }
  const std::optional<Tensor> constant = SmallConstant(*tensor.node);
  const Expr value = constant ? draft().Constant(*constant) : See(work_.tape.Existing(body_, tensor));
  return seen_[Key(tensor)] = value;
}

Expr Region::See(Saved* saved) {
  if (link_.parent == nullptr) return draft().Outside(saved);
  const DataType type = link_.iteration ? DT_VARIANT : saved->type;
  const Expr outer = link_.parent->See(work_.tape.AddOutput(*link_.extension, type, saved, link_.way));
  if (!link_.iteration) return outer;
  return draft().Op(scope_, "TensorListGetItem", {outer, *link_.iteration, draft().Constant(Tensor(-1))},
                    {{"element_dtype", saved->type}});
}

const Scope& Region::ScopeOf(Condition condition) {
  if (condition->empty()) return scope_;
  const Scope*& scope = scopes_[condition];
  const Choice last = condition->back();
  if (scope == nullptr) {
    RequireStackFor(condition->size(), "conditionals");
    scope = Ways(body_.layout().Intern({condition->begin(), condition->end() - 1}), last.selector)[last.way];
  }
  return *scope;
}

const std::vector<const Scope*>& Region::Ways(Condition around, int selector) {
  std::vector<const Scope*>& ways = ways_[{around, selector}];
  const Selector& chooser = body_.layout().selector(selector);
  if (ways.empty()) ways = draft().Fork(ScopeOf(around), See(chooser.tensor), chooser.ways);
  return ways;
}

void Region::Add(OutputTensor tensor, Expr term, Condition condition) {
  if (!body_.Needs(tensor)) return;
  const DataType wanted = body_.slot(tensor).gradient_type;
  Require(draft().type(term) == wanted, "the gradient of '{}' must be {}, but is {}", NameOf(tensor), wanted,
          draft().type(term));
  terms_[Key(tensor)].push_back({{.id = term.id}, body_.layout().Both(condition, body_.layout().ConditionOf(tensor))});
}

std::optional<Expr> Region::Total(OutputTensor tensor) {
  const auto found = terms_.find(Key(tensor));
  if (found == terms_.end()) return std::nullopt;
  std::vector<Term>& terms = found->second;
  const Condition own = body_.layout().ConditionOf(tensor);
  while (JoinLastChoice(tensor, own, terms)) {
  }
  std::vector<Expr> values;
  for (const Term& term : terms) values.push_back(term.value);
  terms = {{Sum(ScopeOf(own), std::move(values)), own}};
  return terms[0].value;
}

bool Region::JoinLastChoice(OutputTensor tensor, Condition own, std::vector<Term>& terms) {
  int selector = -1;
  for (const Term& term : terms) {
    if (term.condition == own) continue;
    const auto beyond = std::find_if(term.condition->rbegin(), term.condition->rend(), [&](const Choice& choice) {
      return !std::binary_search(own->begin(), own->end(), choice);
    });
    selector = std::max(selector, beyond->selector);
  }
  if (selector < 0) return false;

  FlowLayout& layout = body_.layout();
  const int way_count = layout.selector(selector).ways;
  std::vector<Term> kept;
  std::vector<std::pair<Condition, std::vector<std::vector<Expr>>>> groups;  // The terms of each way, by what is left.
  for (const Term& term : terms) {
    const Condition around = layout.Both(layout.Intern(Without(term.condition, selector)), own);
    if (around == term.condition) {
      kept.push_back(term);
      continue;
    }
    // A term under two ways of one selector is never computed.
    if (term.condition->size() > Without(term.condition, selector).size() + 1) continue;
    auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& entry) { return entry.first == around; });
    if (group == groups.end()) group = groups.insert(group, {around, std::vector<std::vector<Expr>>(way_count)});
    const int way = std::lower_bound(term.condition->begin(), term.condition->end(), Choice{selector, 0})->way;
    group->second[way].push_back(term.value);
  }
  const DataType type = body_.slot(tensor).gradient_type;
  for (auto& [around, by_way] : groups) {
    std::vector<const Scope*> ways;
    std::vector<Expr> values;
    for (int way = 0; way < way_count; ++way) {
      const Scope& scope = *ways.emplace_back(&ScopeOf(layout.Both(around, layout.Intern({{selector, way}}))));
      values.push_back(by_way[way].empty() ? Zeros(scope, tensor, type) : Sum(scope, std::move(by_way[way])));
    }
    kept.push_back({draft().Join(ScopeOf(around), ways, values), around});
  }
  if (kept.empty()) kept.push_back({Zeros(ScopeOf(own), tensor, type), own});
  terms = std::move(kept);
  return true;
}

Expr Region::Zeros(const Scope& scope, Expr like, DataType type) {
  if (draft().type(like) != DT_RESOURCE) return draft().Op(scope, "ZerosLike", {like});
  const Expr zero = draft().Constant(runnel::Zeros(type, TensorShape()));
  return draft().Op(scope, "Fill", {draft().Op(scope, "VariableShape", {like}), zero});
}

// A term that is one item of an otherwise unset list is added in place. A loop that reads a list then has a gradient
// whose time is linear in its length.
Expr Region::Sum(const Scope& scope, std::vector<Expr> terms) {
  Draft& d = draft();
  const auto is_whole = [&](Expr term) {
    const Span<const Expr> set = d.InputsIf(term, "TensorListSetItem");
    return set.empty() || d.InputsIf(set[0], "TensorListReserve").empty() || d.type(set[2]) == DT_VARIANT;
  };
  const auto items = std::max(std::partition(terms.begin(), terms.end(), is_whole), terms.begin() + 1);
  Expr sum = items == terms.begin() + 1 ? terms[0] : d.Op(scope, "AddN", {std::vector(terms.begin(), items)});
  for (auto term = items; term != terms.end(); ++term) {
    const Span<const Expr> set = d.InputsIf(*term, "TensorListSetItem");
    const Expr old = d.Op(scope, "TensorListGetItem", {sum, set[1], d.Op(scope, "Shape", {set[2]})},
                          {{"element_dtype", d.type(set[2])}});
    sum = d.Op(scope, "TensorListSetItem", {sum, set[1], d.Op(scope, "AddV2", {old, set[2]})});
  }
  return sum;
}

}  // namespace runnel::gradients
