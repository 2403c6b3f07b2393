#include "compiler/lower/variables.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/import/pipelines.h"
#include "compiler/lower/builder.h"
#include "compiler/lower/lowering.h"
#include "ops/anonymous_name.h"
#include "ops/evaluate.h"
#include "ops/stored_weight.h"
#include "ops/xla/lenient_indices.h"

namespace runnel::ir {
namespace {

struct Usage {
  std::shared_ptr<Variable> variable;
  std::vector<Op*> reads;
  bool written = false;
  bool escapes = false;
};

bool MakesNamedVariable(const Op& op) {
  return (op.is("VarHandleOp") || op.is("VariableV2") || op.is("Variable")) &&
         !IsAnonymousName(op.attrs.String("shared_name"));
}

// Whether the op might reach a variable other than through its inputs: in a function, or by a handle out of a queue.
bool ReachesUnseenVariables(const Op& op) {
  if (op.kind != Op::Kind::kKernel) return false;
  if (op.has(kBlocks) || op.has(kWaitsForRoom)) return true;  // Another run may assign while this one waits.
  const bool is_pipeline = op.attrs.Has(kPipelineAssignsAttr);
  if (is_pipeline && op.attrs.Bool(kPipelineAssignsAttr)) return true;
  for (const auto& [name, attr] : op.attrs.entries()) {
    // A pipeline's functions are then known only to read, also what they have captured.
    if (is_pipeline && (attr.kind() == Attr::Kind::kFunction || name == "Targuments")) continue;
    if (attr.kind() == Attr::Kind::kFunction) return true;
    if (attr.kind() != Attr::Kind::kType) continue;
    const std::vector<DataType> types = attr.is_list() ? op.attrs.Types(name) : std::vector{op.attrs.Type(name)};
    if (std::count(types.begin(), types.end(), DT_RESOURCE) > 0) return true;
  }
  return false;
}

// Returns the shapes that the variables are declared with.
VariableShapes ResolveHandles(Rewriter& rewriter) {
  VariableShapes declared;
  for (Op* op : rewriter.program().Ops()) {
    if (MakesNamedVariable(*op) && op->record->has_kernel()) {
      Tensor handle;
      if (CatchBadInput([&] { handle = EvaluateOp(*op, {}, rewriter.inference().environment)[0]; }).ok()) {
        // The oldest graphs write an unknown shape as a scalar.
        const Shape& shape = op->attrs.Shape("shape");
        if (shape.rank() > (op->is("Variable") ? 0 : -1)) declared.try_emplace(&VariableOf(handle), shape);
        rewriter.Forward(op, rewriter.Constant(handle));
      }
    } else if (op->kind == Op::Kind::kKernel && !op->inputs.empty() && op->inputs[0]->is_constant() &&
               op->outputs.size() == 1 && IsRefType(op->input_types[0]) && op->output_types[0] == op->input_types[0]) {
      // Assign, ApplyAdam and the like hand on the reference that they were given.
      Program::ReplaceUses(op->output(), op->inputs[0]);
    }
  }
  return declared;
}

// Empty if nothing can be assumed.
std::unordered_map<const Resource*, Usage> FindUsages(Program& program) {
  std::unordered_map<const Resource*, Usage> usages;
  for (const Value* feed : program.body().arguments) {
    if (feed->type == DT_RESOURCE) return {};
  }
  for (Op* op : program.Ops()) {
    if (ReachesUnseenVariables(*op)) return {};
    for (const Value* input : op->inputs) {
      const auto* resource = KnownResource(*input);
      auto variable = resource != nullptr ? std::dynamic_pointer_cast<Variable>(*resource) : nullptr;
      if (variable == nullptr) continue;
      Usage& usage = usages[variable.get()];
      usage.variable = std::move(variable);
      const bool hands_on = std::any_of(op->outputs.begin(), op->outputs.end(),
                                        [](Value* v) { return v->type == DT_RESOURCE && !v->uses.empty(); });
      if (op->kind != Op::Kind::kKernel || hands_on || op->is("DestroyResourceOp")) {
        usage.escapes = true;
      } else if (op->has(kReadOnly)) {
        usage.reads.push_back(op);
      } else {
        usage.written = true;
      }
    }
  }
  return usages;
}

bool ReplaceRead(Rewriter& rewriter, Op* read, Value* value) {
  const bool same_type = !read->outputs.empty() && read->output()->type == value->type;
  if ((read->is("ReadVariableOp") || read->is("_ReadReference")) && same_type) {
    rewriter.Forward(read, value);
  } else if (read->is("ResourceGather") && same_type && read->attrs.Int("batch_dims") >= 0) {
    Value* axis = rewriter.Constant(IntScalar(read->attrs.Int("batch_dims"), DT_INT32));
    rewriter.Forward(read, Builder(rewriter, read)
                               .Named("GatherV2", {value, read->inputs[1], axis},
                                      read->attrs.Only({"batch_dims", xla::kLenientAttr})));
  } else if (read->is("VarIsInitializedOp") || read->is("IsVariableInitialized")) {
    rewriter.Forward(read, rewriter.program().Bool(true));
  } else {
    return false;
  }
  return true;
}

// What a program does with the elements of a variable, from the least reason to take them as a constant to the most.
enum class Need : uint8_t { kHandsOn, kLooksUp, kComputes };

Need NeedOf(const std::vector<Op*>& reads) {
  Need need = Need::kHandsOn;
  std::vector<const Value*> pending;
  for (const Op* read : reads) {
    if (read->is("ReadVariableOp") || read->is("_ReadReference")) pending.push_back(read->output());
    if (read->is("ResourceGather") || read->is("ResourceGatherNd")) need = Need::kLooksUp;
  }
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const auto& [user, input] : value->uses) {
      if (user->is("Identity")) {
        pending.push_back(user->output());
      } else if (input == 0 && (user->is("Gather") || user->is("GatherV2") || user->is("GatherNd"))) {
        need = Need::kLooksUp;
      } else if (user->kind != Op::Kind::kReturn && !user->is("Shape") &&
                 !(user->kind == Op::Kind::kKernel && user->has(kStateful))) {
        return Need::kComputes;
      }
    }
  }
  return need;
}

// A plan that holds a large table makes each update copy it, and one that holds all it saves keeps the weights
// unpacked. Neither runs any faster for that.
bool IsWorthSpeculating(const Usage& usage, const Tensor& value) {
  // Lookups in a smaller one, such as a table of positions, often fold.
  constexpr int64_t kLargeTableBytes = 1 << 20;
  const auto bytes = static_cast<int64_t>(ByteSize(value));
  return bytes < StoredWeight::kFewestBytes ||
         NeedOf(usage.reads) >= (bytes < kLargeTableBytes ? Need::kLooksUp : Need::kComputes);
}

// Whether a reference is read by an Identity, such as a variable's "read" node, and not in the name of its user. Such a
// read fails without a value even if only its shape is used, which tf.assert_variables_initialized relies on.
bool IsReadByIdentity(const Op& read) {
  return read.is("_ReadReference") &&
         std::ranges::any_of(read.output()->uses, [&](const Use& use) { return use.op->name != read.name; });
}

// Makes each ZerosLike of what `read` gives ask only for its shape.
void ReplaceZerosLike(Rewriter& rewriter, const Op& read) {
  if (!read.is("ReadVariableOp") && !read.is("_ReadReference")) return;
  Value* value = read.output();
  for (const Use& use : std::vector(value->uses)) {
    if (!use.op->is("ZerosLike") || !DataTypeCanUseMemcpy(value->type)) continue;
    Builder b(rewriter, use.op);
    Value* shape = b.Named("Shape", {value}, {{"out_type", DT_INT64}}, {DT_INT64})[0];
    Value* zero = rewriter.Constant(Zeros(value->type, TensorShape()));
    rewriter.Forward(use.op, b.Named("Fill", {shape, zero}, {}, {value->type})[0]);
  }
}

// The shape that the variable at input 0 is assumed to keep, or null.
const Shape* AssumedShape(const Lowering& l) {
  const auto* resource = KnownResource(l.in(0));
  const auto found = l.inference.variable_shapes.find(resource != nullptr ? resource->get() : nullptr);
  return found != l.inference.variable_shapes.end() ? &found->second : nullptr;
}

void LowerRead(Lowering& l) {
  if (const Shape* shape = AssumedShape(l)) l.op.output()->shape = *shape;
}

void LowerShape(Lowering& l) {
  const Shape* shape = AssumedShape(l);
  if (shape != nullptr && shape->IsFullyDefined() && VariableOf(*l.in(0).constant).is_initialized())
    l.op.output()->set_constant(IntVector(shape->dim_sizes(), l.op.output()->type));
}

void LowerGather(Lowering& l) {
  const Shape* shape = AssumedShape(l);
  if (shape == nullptr || !shape->IsFullyDefined() || shape->rank() == 0 || l.op.attrs.Int("batch_dims") != 0) return;
  Extents dims = l.in(1).dims();
  dims.insert(dims.end(), shape->dim_sizes().begin() + 1, shape->dim_sizes().end());
  l.Give(dims);
}

constexpr LoweringRule kRules[] = {{"ReadVariableOp", LowerRead, true},
                                   {"_ReadReference", LowerRead, true},
                                   {"VariableShape", LowerShape, true},
                                   {"ResourceGather", LowerGather}};

}  // namespace

Span<const LoweringRule> VariableRules() { return kRules; }

bool GivesVariablesMemory(const Op& op) { return op.is("_ReadReference"); }

void SpeculateVariables(Rewriter& rewriter, const Volatility& volatility, std::vector<Assumption>& assumptions) {
  const VariableShapes declared = ResolveHandles(rewriter);
  VariableShapes& shapes = rewriter.inference().variable_shapes;
  for (auto& [resource, usage] : FindUsages(rewriter.program())) {
    if (usage.escapes || usage.reads.empty() || volatility.shapes.contains(resource)) continue;
    // Taken first, so that a change in between fails the assumption instead of hiding behind it.
    const uint64_t shape_version = usage.variable->shape_version();
    const std::optional<Variable::Snapshot> snapshot = usage.variable->Peek();
    if (shapes.contains(resource) && usage.written) continue;
    // Until it has a value, what asks only for its shape gets the declared one. The plan is then made again.
    if (const auto shape = declared.find(resource); !snapshot && shape != declared.end()) {
      shapes.insert(*shape);
      for (Op* read : usage.reads) {
        read->keep = read->keep || IsReadByIdentity(*read);
        ReplaceZerosLike(rewriter, *read);
      }
    }
    if (!snapshot || shapes.try_emplace(resource, snapshot->value.shape()).second) {
      assumptions.push_back({usage.variable, shape_version, true});
    }
    if (!snapshot || usage.written || volatility.values.contains(resource)) continue;
    // A loop may be watching a flag that another thread will set.
    const auto in_loop = [](const Op* read) { return read->region->loop != nullptr; };
    if (snapshot->value.dims() == 0 && std::any_of(usage.reads.begin(), usage.reads.end(), in_loop)) continue;
    if (!IsWorthSpeculating(usage, snapshot->value)) continue;

    const std::optional<Variable::Snapshot> taken = usage.variable->Speculate();
    if (!taken || taken->value.shape() != snapshot->value.shape()) continue;
    Value* value = rewriter.Constant(taken->value);
    bool replaced = false;
    for (Op* read : usage.reads) replaced = (read->region != nullptr && ReplaceRead(rewriter, read, value)) || replaced;
    if (replaced) assumptions.push_back({usage.variable, taken->version, false});
  }
}

std::vector<const Resource*> ReshapedVariables(Rewriter& rewriter) {
  const VariableShapes& shapes = rewriter.inference().variable_shapes;
  std::vector<const Resource*> reshaped;
  for (const Op* op : rewriter.program().Ops()) {
    const auto* resource = op->has(kReshapesVariable) ? KnownResource(*op->inputs[0]) : nullptr;
    const auto assumed = shapes.find(resource != nullptr ? resource->get() : nullptr);
    if (assumed == shapes.end()) continue;
    const bool checked = op->is("Assign") && op->attrs.Bool("validate_shape");
    // The request in hand says whether a value that is fed has that shape.
    const auto keeps_shape = [&](const Value& value) {
      bool keeps = value.rank() == assumed->second.rank();
      for (int axis = 0; keeps && axis < value.rank(); ++axis)
        keeps = rewriter.symbols().IsEqual(value.dim(axis), assumed->second[axis]) == true;
      return keeps;
    };
    if (!checked && (op->inputs.size() < 2 || !keeps_shape(*op->inputs[1]))) reshaped.push_back(assumed->first);
  }
  return reshaped;
}

}  // namespace runnel::ir
