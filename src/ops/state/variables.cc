// Resource and reference variables: making, reading and assigning them.

#include <utility>

#include "ops/op.h"
#include "ops/resources.h"
#include "ops/state/accumulate.h"
#include "ops/state/handles.h"
#include "ops/variable.h"

namespace runnel {
namespace {

void VarHandleShape(ShapeContext& c) {
  c.set_output(0, TensorShape());
  c.set_handle(0, {{c.attrs().Type("dtype"), c.attrs().Shape("shape")}});
}

void VariableV2Shape(ShapeContext& c) { c.set_output(0, c.attrs().Shape("shape")); }

// The oldest graphs write an unknown shape as a scalar.
void LegacyVariableShape(ShapeContext& c) {
  if (c.attrs().Shape("shape").rank() > 0) VariableV2Shape(c);
}

std::shared_ptr<Resource> MakeVariable(KernelContext& k) {
  const auto kind = IsRefType(k.output_type(0)) ? Variable::Kind::kReference : Variable::Kind::kResource;
  return std::make_shared<Variable>(kind, BaseType(k.attrs().Type("dtype")));
}

// The shape that a reference variable counts as having until it is assigned. It is kept beside the variable.
struct FirstShape final : Resource {
  static std::string KeyOf(const Resource& variable) { return Format("{}/{}", variable.container, variable.name); }
  static constexpr std::string_view kContainer = "first shapes";
  Shape shape;
};

Kernel PrepareVariable(KernelContext& k) {
  if (IsRefType(k.output_type(0))) {
    const Tensor handle = NodeResource(k, true, [&] { return MakeVariable(k); });
    k.resources().FindOrCreate(FirstShape::kContainer, FirstShape::KeyOf(VariableOf(handle)), [&] {
      auto first = std::make_shared<FirstShape>();
      first->shape = k.attrs().Shape("shape").unknown_rank() ? TensorShape() : k.attrs().Shape("shape");
      return first;
    });
  }
  return PrepareNodeResource(k, true, MakeVariable);
}

// The declared shape of the variable at input 0, whose declared type must be `dtype`.
Shape DeclaredShape(ShapeContext& c, DataType dtype) {
  const Span<const HandleShape> declared = c.handle(0);
  if (declared.empty()) return {};
  Require(declared[0].dtype == dtype || declared[0].dtype == DT_INVALID,
          "the variable holds {}, but is used as if it held {}", declared[0].dtype, dtype);
  return declared[0].shape;
}

void ReadShape(ShapeContext& c) {
  c.set_output(0, DeclaredShape(c, c.output_type(0)));
  const Span<const HandleShape> declared = c.handle(0);
  if (declared.size() > 1) c.set_handle(0, {declared.begin() + 1, declared.end()});
}

void Read(KernelContext& k) {
  Tensor value = VariableOf(k.input(0)).Read();
  Require(value.dtype() == k.output_type(0), "the variable holds {}, but is read as {}", value.dtype(),
          k.output_type(0));
  k.set_output(0, std::move(value));
}

void IsInitialized(KernelContext& k) {
  const auto* variable = dynamic_cast<Variable*>(k.input(0).item<ResourceHandle>().resource.get());
  *k.output(0).base<bool>() = variable != nullptr && variable->is_initialized();
}

void VariableShapeShape(ShapeContext& c) {
  c.set_output(0, {c.handle(0).empty() ? kUnknownDim : c.handle(0)[0].shape.rank()});
}

void VariableShape(KernelContext& k) {
  k.set_output(0, IntVector(VariableOf(k.input(0)).shape().dim_sizes(), k.output_type(0)));
}

// Reads never copy here, so only the check is left.
void DisableCopyOnRead(KernelContext& k) { static_cast<void>(VariableOf(k.input(0)).shape()); }

void ResourceAssignShape(ShapeContext& c) { MergeShapes(DeclaredShape(c, BaseType(c.input_type(1))), c.input(1)); }

void RequireAssignable(const Tensor& old, const Tensor& value, bool validate_shape) {
  Require(old.dtype() == value.dtype(), "the variable holds {}, but is assigned {}", old.dtype(), value.dtype());
  Require(!validate_shape || old.IsSameSize(value), "the variable has the shape {}, but is assigned the shape {}",
          old.shape(), value.shape());
}

void ResourceAssign(KernelContext& k) {
  Variable& variable = VariableOf(k.input(0));
  if (const auto old = variable.Peek()) RequireAssignable(old->value, k.input(1), k.attrs().Bool("validate_shape"));
  variable.Assign(k.TakeInput(1));
}

void AssignShape(ShapeContext& c) {
  c.set_output(0, c.attrs().Bool("validate_shape") ? MergeShapes(c.input(0), c.input(1)) : c.input(1));
}

// A reference variable is updated in place, so it must be the only owner of its elements.
void Assign(KernelContext& k) {
  Variable& variable = VariableOf(k.input(0));
  Tensor value = k.TakeInput(1);
  bool overwritten = false;
  if (variable.is_initialized()) {
    variable.Update([&](Tensor& old) {
      RequireAssignable(old, value, k.attrs().Bool("validate_shape"));
      overwritten = old.IsSameSize(value);
      if (overwritten && old.data() != value.data()) CopyElements(old, 0, value, 0, value.NumElements());
    });
  } else if (k.attrs().Bool("validate_shape")) {
    const auto first =
        std::static_pointer_cast<FirstShape>(k.resources().Find(FirstShape::kContainer, FirstShape::KeyOf(variable)));
    if (first != nullptr && !first->shape.IsCompatibleWith(value.shape())) {
      Reject("the variable has the shape {}, but is assigned the shape {}", first->shape, value.shape());
    }
  }
  if (!overwritten) variable.Assign(value.RefCountIsOne() ? std::move(value) : DeepCopy(value));
  k.set_output(0, k.input(0));
}

template <void (*Combine)(Tensor&, const Tensor&, ThreadPool&)>
void AssignWith(KernelContext& k) {
  VariableOf(k.input(0)).Update([&](Tensor& value) { Combine(value, k.input(1), k.pool()); });
  if (k.num_outputs() > 0) k.set_output(0, k.input(0));
}

void DestroyResource(KernelContext& k) {
  Resource& resource = ResourceInput(k, 0);
  if (!resource.Destroy() && !k.attrs().Bool("ignore_lookup_error")) {
    Fail(StatusCode::kNotFound, "the resource {}/{} does not exist", resource.container, resource.name);
  }
}

constexpr std::string_view kTemporaries = "temporary variables";

void TemporaryVariable(KernelContext& k) {
  const std::string& given = k.attrs().String("var_name");
  const std::string_view name = given.empty() ? k.node_name() : given;
  if (k.run_resources().Find(kTemporaries, name) != nullptr) {
    Fail(StatusCode::kAlreadyExists, "the temporary variable '{}' already exists", name);
  }
  const Tensor handle =
      HandleTensor(k.run_resources().FindOrCreate(kTemporaries, name, [&] { return MakeVariable(k); }));
  VariableOf(handle).Assign(Zeros(k.attrs().Type("dtype"), TensorShape::From(k.attrs().Shape("shape"))));
  k.set_output(0, handle);
}

void DestroyTemporaryVariable(KernelContext& k) {
  const std::string& name = k.attrs().String("var_name");
  Require(!name.empty(), "the attribute var_name is missing");
  if (k.run_resources().Find(kTemporaries, name) == nullptr) {
    Fail(StatusCode::kNotFound, "the temporary variable '{}' does not exist", name);
  }
  k.set_output(0, VariableOf(k.input(0)).Read());
  k.run_resources().Remove(kTemporaries, name);
}

void CountUpToShape(ShapeContext& c) {
  const bool is_reference = IsRefType(c.input_type(0));
  c.set_output(0, MergeShapes(is_reference ? c.input(0) : DeclaredShape(c, c.output_type(0)), TensorShape()));
}

void CountUpTo(KernelContext& k) {
  VariableOf(k.input(0)).Update([&](Tensor& count) {
    Require(count.dims() == 0 && count.dtype() == k.output_type(0), "the counter must be a scalar of type {}",
            k.output_type(0));
    const int64_t before = ScalarInt(count);
    if (before >= k.attrs().Int("limit")) Fail(StatusCode::kOutOfRange, "Reached limit of {}", k.attrs().Int("limit"));
    CopyElements(k.output(0), 0, count, 0, 1);
    CopyElements(count, 0, IntScalar(before + 1, count.dtype()), 0, 1);
  });
}

const OpRecord kOps[] = {
    {.name = "VarHandleOp", .shape = VarHandleShape, .prepare = PrepareVariable, .flags = kReadOnly},
    {.name = "Variable", .shape = LegacyVariableShape, .prepare = PrepareVariable, .flags = kReadOnly},
    {.name = "VariableV2", .shape = VariableV2Shape, .prepare = PrepareVariable, .flags = kReadOnly},
    {.name = "ReadVariableOp", .shape = ReadShape, .run = Read, .gradient = IdentityGradient, .flags = kReadOnly},
    {.name = "VarIsInitializedOp",
     .shape = ScalarShapes,
     .run = IsInitialized,
     .gradient = ZeroGradient,
     .flags = kReadOnly},
    {.name = "IsVariableInitialized", .shape = ScalarShapes, .run = IsInitialized, .flags = kReadOnly},
    {.name = "VariableShape",
     .shape = VariableShapeShape,
     .run = VariableShape,
     .gradient = ZeroGradient,
     .flags = kReadOnly},
    {.name = "DisableCopyOnRead", .shape = NoShapes, .run = DisableCopyOnRead, .flags = kReadOnly},
    {.name = "AssignVariableOp", .shape = ResourceAssignShape, .run = ResourceAssign, .flags = kReshapesVariable},
    {.name = "AssignAddVariableOp", .shape = ResourceAssignShape, .run = AssignWith<AddInto>, .flags = kUpdatesInPlace},
    {.name = "AssignSubVariableOp",
     .shape = ResourceAssignShape,
     .run = AssignWith<SubtractFrom>,
     .flags = kUpdatesInPlace},
    {.name = "Assign", .shape = AssignShape, .run = Assign, .gradient = ZeroGradient, .flags = kReshapesVariable},
    {.name = "AssignAdd",
     .shape = MatchingShape,
     .run = AssignWith<AddInto>,
     .gradient = ZeroGradient,
     .flags = kUpdatesInPlace},
    {.name = "AssignSub",
     .shape = MatchingShape,
     .run = AssignWith<SubtractFrom>,
     .gradient = ZeroGradient,
     .flags = kUpdatesInPlace},
    {.name = "DestroyResourceOp", .shape = NoShapes, .run = DestroyResource, .flags = kReshapesVariable},
    {.name = "TemporaryVariable", .shape = VariableV2Shape, .run = TemporaryVariable},
    {.name = "DestroyTemporaryVariable", .shape = UnchangedShape, .run = DestroyTemporaryVariable},
    {.name = "CountUpTo", .shape = CountUpToShape, .run = CountUpTo},
    {.name = "ResourceCountUpTo", .shape = CountUpToShape, .run = CountUpTo},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
