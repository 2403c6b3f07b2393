#include "compiler/import/conditions.h"

#include <algorithm>
#include <iterator>
#include <set>

namespace runnel::ir {
namespace {

// A longer conjunction becomes one outcome. That only loses simplifications, and keeps endless chains of Switch linear.
constexpr size_t kMostOutcomes = 64;

}  // namespace

Conditions::Conditions(Program& program) : program_(program) {
  Intern({});
  EnterRegion(program.body());
}

Condition Conditions::Intern(Outcomes outcomes) {
  const auto [entry, fresh] = interned_.try_emplace(std::move(outcomes), static_cast<Condition>(conditions_.size()));
  if (fresh) conditions_.push_back(&entry->first);
  return entry->second;
}

Condition Conditions::AddOutcome(Value* guard, Condition implied) {
  Outcomes all = OutcomesOf(implied).size() < kMostOutcomes ? OutcomesOf(implied) : Outcomes();
  all.push_back(static_cast<int>(outcomes_.size()));
  outcomes_.push_back({guard, Intern(std::move(all))});
  return outcomes_.back().implied;
}

Condition Conditions::Both(Condition a, Condition b) {
  if (a == b || b == Condition::kAlways) return a;
  if (a == Condition::kAlways) return b;
  Outcomes all;
  std::ranges::set_union(OutcomesOf(a), OutcomesOf(b), std::back_inserter(all));
  if (all.size() > kMostOutcomes)
    return AddOutcome(AddLogic(Op::Kind::kBoth, {Guard(a), Guard(b)}), Condition::kAlways);
  return Intern(std::move(all));
}

Condition Conditions::Given(Condition condition, Condition known) {
  Outcomes rest;
  std::ranges::set_difference(OutcomesOf(condition), OutcomesOf(known), std::back_inserter(rest));
  return Intern(std::move(rest));
}

Condition Conditions::Either(Span<const Condition> options) {
  if (options.empty()) return Of(program_.Bool(false));
  Outcomes shared = OutcomesOf(options[0]);
  for (const Condition option : options) {
    std::erase_if(shared, [&](int outcome) { return !std::ranges::binary_search(OutcomesOf(option), outcome); });
  }
  const Condition common = Intern(std::move(shared));
  std::vector<Outcomes> rests;
  for (const Condition option : options) {
    if (option == common) return common;
    rests.push_back(OutcomesOf(Given(option, common)));
  }
  if (CoverBranch(rests)) return common;
  std::vector<Value*> guards;
  for (const Condition option : options) guards.push_back(Guard(option));
  return AddOutcome(AddLogic(Op::Kind::kEither, guards), common);
}

// Whether these are all the ways of one branch, and nothing else.
bool Conditions::CoverBranch(Span<const Outcomes> rests) const {
  const Op* branch = outcomes_[rests[0][0]].guard->producer;
  if (branch == nullptr || branch->kind != Op::Kind::kBranch) return false;
  std::set<int> ways;
  for (const Outcomes& rest : rests) {
    const Outcome& outcome = outcomes_[rest[0]];
    // An outcome that has forgotten what it implies says nothing of whether its branch is reached.
    const bool forgetful = OutcomesOf(outcome.implied).size() == 1 && KnownTruth(branch->inputs[0]) != true;
    if (rest.size() != 1 || outcome.guard->producer != branch || forgetful) return false;
    ways.insert(outcome.guard->index);
  }
  return ways.size() == branch->outputs.size();
}

bool Conditions::AreOpposite(Condition a, Condition b) const {
  return !OutcomesOf(a).empty() && a != b && CoverBranch({OutcomesOf(a), OutcomesOf(b)});
}

std::vector<Condition> Conditions::Branch(Condition reached, Value* selector, BranchMode mode, int ways,
                                          const std::string& name) {
  const std::tuple key(reached, selector->id, mode, ways);
  if (const auto known = scopes_.back().branches.find(key); known != scopes_.back().branches.end())
    return known->second;
  Op* branch = program_.InsertControl(region(), nullptr, Op::Kind::kBranch, name, {Truth(reached), selector},
                                      std::vector(ways, DT_BOOL), nullptr);
  branch->attrs.Set("mode", static_cast<int64_t>(mode));
  std::vector<Condition> conditions;
  for (Value* way : branch->outputs) conditions.push_back(AddOutcome(way, reached));
  return scopes_.back().branches[key] = conditions;
}

Condition Conditions::Of(Value* guard, Condition readable) {
  return AddOutcome(readable == Condition::kAlways ? guard : AddLogic(Op::Kind::kBoth, {Guard(readable), guard}),
                    readable);
}

Value* Conditions::Guard(Condition condition) {
  if (condition == Condition::kAlways) return nullptr;
  const Outcome last = outcomes_[OutcomesOf(condition).back()];
  const Condition rest = Given(condition, last.implied);
  if (rest == Condition::kAlways) return last.guard;
  if (const auto known = scopes_.back().guards.find(condition); known != scopes_.back().guards.end())
    return known->second;
  Value* guard = AddLogic(Op::Kind::kBoth, {Guard(rest), last.guard});
  return scopes_.back().guards[condition] = guard;
}

Value* Conditions::AddLogic(Op::Kind kind, Span<Value* const> inputs) {
  return program_.InsertControl(region(), nullptr, kind, "", inputs, {DT_BOOL}, nullptr)->output();
}

}  // namespace runnel::ir
