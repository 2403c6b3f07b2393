// Finds the sequences of a loop that JAX's `scan` has written. They become tensor lists, as in TensorFlow's recurrent
// layers, since those are what the passes on loops match.
//
//   for i in 0..n { y = dynamic_update_slice(y, f(dynamic_slice(x, i)), i) }  ->  for i in 0..n { y[i] = f(x[i]) }

#include <algorithm>

#include "compiler/import/stablehlo_translator.h"

namespace runnel::ir::hlo {
namespace {

// An integer: a constant, or else a scalar value of the module.
struct Term {
  bool operator==(const Term&) const = default;

  int64_t number = 0;
  int value = -1;
};
using Terms = std::vector<Term>;

class ScanFinder {
 public:
  ScanFinder(const Call& call, const Operation& loop) : call_(call), loop_(loop), body_(loop.regions[1]) {}

  Scan Find() {
    const size_t count = loop_.operands.size();
    if (body_.arguments.size() != count || body_.results.size() != count || loop_.results.size() != count ||
        !FindCounter())
      return {};
    for (const Operation& op : body_.operations) {
      for (const int value : op.operands) users_[value].push_back(&op);
      for (const Block& region : op.regions) {
        for (const int value : region.captures) users_[value].push_back(nullptr);
      }
    }
    for (const int value : body_.results) users_[value].push_back(nullptr);
    for (size_t i = 0; i < count; ++i) {
      const std::vector<const Operation*>& users = users_[body_.arguments[i]];
      if (users.empty() || users[0] == nullptr || users[0]->operands[0] != body_.arguments[i] ||
          users[0]->results.size() != 1)
        continue;
      const Operation& op = *users[0];
      if (users.size() == 2 && body_.results[i] == body_.arguments[i] && ReadsItem(op)) scan_.read.push_back(i);
      if (users.size() == 1 && body_.results[i] == op.results[0] && users_[op.results[0]].size() == 1 &&
          WritesItem(op, loop_.operands[i]))
        scan_.written.push_back(i);
    }
    return scan_;
  }

 private:
  const stablehlo::Type& TypeOf(int value) const { return call_.module.types[value]; }

  const Operation* MadeBy(int value, std::string_view name, size_t arity) const {
    const Operation* op = call_.module.producers[value];
    return op != nullptr && op->name == name && op->operands.size() == arity ? op : nullptr;
  }

  // Of a value that has one element.
  Term TermOf(int value) const {
    if (const Operation* reshape = MadeBy(value, "reshape", 1)) value = reshape->operands[0];
    const Operation* constant = MadeBy(value, "constant", 0);
    if (constant == nullptr || TypeOf(value).element != DT_INT32) return {.value = value};
    const Tensor& number = constant->attrs.TensorValue("value");
    return number.NumElements() == 1 && number.dtype() == DT_INT32 ? Term{IntAt(number, 0)} : Term{.value = value};
  }

  // The elements of a vector of sizes; none if they are not spelled out.
  Terms TermsOf(int value) const {
    if (TypeOf(value).dims == Dims{1}) return {TermOf(value)};
    const Operation* op = call_.module.producers[value];
    Terms terms;
    if (op == nullptr || op->name != "concatenate" || TypeOf(value).dims != Dims{std::ssize(op->operands)} ||
        op->operands.size() > stablehlo::kMaxRank)
      return terms;
    for (const int part : op->operands) terms.push_back(TermOf(part));
    return terms;
  }

  // The dimensions of a value; none if they are not known.
  Terms SizesOf(int value) const {
    if (const Operation* op = MadeBy(value, "dynamic_broadcast_in_dim", 2)) return TermsOf(op->operands[1]);
    Terms terms;
    for (const int64_t size : TypeOf(value).dims) terms.push_back({size});
    return IsStatic(TypeOf(value).dims) ? terms : Terms();
  }

  // A counter that goes from 0 to a limit from outside the loop, in steps of 1.
  bool FindCounter() {
    constexpr int kLess = 5;
    const Block& condition = loop_.regions[0];
    const Operation* less = condition.results.size() == 1 ? MadeBy(condition.results[0], "compare", 2) : nullptr;
    const auto is_other = [&](const Operation& op) { return &op != less && op.name != "constant"; };
    if (less == nullptr || less->attrs.Int("comparison_direction") != kLess ||
        std::ranges::any_of(condition.operations, is_other))
      return false;
    const size_t index = std::ranges::find(condition.arguments, less->operands[0]) - condition.arguments.begin();
    if (index >= condition.arguments.size() || index >= body_.arguments.size()) return false;
    counter_ = {.value = body_.arguments[index]};
    limit_ = TermOf(less->operands[1]);
    scan_.counter = static_cast<int>(index);
    const Operation* next = MadeBy(body_.results[index], "add", 2);
    return next != nullptr && next->operands[0] == counter_.value && TermOf(next->operands[1]) == Term{1} &&
           TermOf(loop_.operands[index]) == Term{0} && std::ranges::count(condition.arguments, limit_.value) == 0;
  }

  // Whether there is one `item` for each iteration in the `whole`. Other starts then do not matter, as they are
  // clamped.
  bool IsItem(Terms item, const Terms& whole) const {
    if (item.empty() || item[0] != Term{1}) return false;
    item[0] = limit_;
    return item == whole;
  }

  bool ReadsItem(const Operation& op) const {
    if (op.name == "dynamic_slice")
      return op.operands.size() > 1 && TermOf(op.operands[1]) == counter_ &&
             IsItem(SizesOf(op.results[0]), SizesOf(op.operands[0]));
    // With dynamic sizes, the slice goes from start = clamp(0, (i, ...), whole - item) to start + item.
    if (op.name != "real_dynamic_slice" || op.operands.size() != 4) return false;
    const Operation* start = MadeBy(op.operands[1], "clamp", 3);
    const Operation* end = MadeBy(op.operands[2], "add", 2);
    const Operation* last = start != nullptr ? MadeBy(start->operands[2], "subtract", 2) : nullptr;
    if (end == nullptr || last == nullptr || end->operands != std::vector{op.operands[1], last->operands[1]})
      return false;
    const size_t rank = TypeOf(op.operands[0]).dims.size();
    const Terms wanted = TermsOf(start->operands[1]);
    return !wanted.empty() && wanted[0] == counter_ && TermsOf(start->operands[0]) == Terms(rank, {0}) &&
           TermsOf(op.operands[3]) == Terms(rank, {1}) &&
           IsItem(TermsOf(last->operands[1]), TermsOf(last->operands[0]));
  }

  bool WritesItem(const Operation& op, int initial) const {
    return op.name == "dynamic_update_slice" && op.operands.size() > 2 && TermOf(op.operands[2]) == counter_ &&
           IsItem(SizesOf(op.operands[1]), SizesOf(initial));
  }

  const Call& call_;
  const Operation& loop_;
  const Block& body_;
  Term counter_;
  Term limit_;
  std::unordered_map<int, std::vector<const Operation*>> users_;  // Null for a use as a result or in a region.
  Scan scan_;
};

Wire AnyShape(Translator& t) { return t.Number(-1, DT_INT32); }

// Sizes `begin` to `end` of an operand, which need not be computed for that.
Wire SomeSizes(Translator& t, const Operand& operand, int begin, int end, bool as_scalar) {
  const Wire all = IsStatic(operand.dims) ? t.Ints(operand.dims, DT_INT32)
                   : operand.sizes        ? t.Cast(*operand.sizes, DT_INT32)
                                          : t.Op("Shape", {t.Whole(operand)});
  return t.Op("StridedSlice", {all, t.Ints({begin}), t.Ints({end}), t.Ints({1})},
              {{"shrink_axis_mask", as_scalar ? 1 : 0}});
}

}  // namespace

Scan FindScan(const Translator& t) { return ScanFinder(*t.call, t.op()).Find(); }

void OpenSequences(Translator& t, const Scan& scan, Wires& variables) {
  for (const size_t i : scan.read) variables[i] = t.Op("TensorListFromTensor", {variables[i], AnyShape(t)});
  for (const size_t i : scan.written) {
    const Operand& initial = t.in(static_cast<int>(i));
    variables[i] =
        t.Op("TensorListReserve", {SomeSizes(t, initial, 1, initial.rank(), false), SomeSizes(t, initial, 0, 1, true)},
             {{"element_dtype", initial.wire.type}});
  }
}

void CloseSequences(Translator& t, const Scan& scan, Wires& variables) {
  for (const size_t i : scan.read) variables[i] = t.whole(static_cast<int>(i));
  for (const size_t i : scan.written)
    variables[i] =
        t.Op("TensorListStack", {variables[i], AnyShape(t)}, {{"element_dtype", t.in(static_cast<int>(i)).wire.type}});
}

void AccessSequence(Translator& t) {
  if (t.op().name == "dynamic_update_slice") {
    const Wire item = t.Op("Squeeze", {t.whole(1)}, {{"squeeze_dims", Dims{0}}});
    return t.Define(t.op().results[0], {t.Op("TensorListSetItem", {t.whole(0), t.counter, item}), t.result().dims});
  }
  t.Give(t.Expanded(
      t.Op("TensorListGetItem", {t.whole(0), t.counter, AnyShape(t)}, {{"element_dtype", t.result().element}}), 0));
}

}  // namespace runnel::ir::hlo
