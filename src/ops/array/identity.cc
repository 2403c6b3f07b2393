// Constants, placeholders, and ops that hand their input on.

#include <cmath>
#include <string>

#include "ops/array/strided_copy.h"
#include "ops/op.h"

namespace runnel {
namespace {

void ConstShape(ShapeContext& c) {
  const Tensor& value = c.attrs().TensorValue("value");
  Require(value.dtype() == c.attrs().Type("dtype"), "the value has type {}, but dtype is {}", value.dtype(),
          c.attrs().Type("dtype"));
  c.set_output(0, value.shape());
}

void Const(KernelContext& k) { k.set_output(0, k.attrs().TensorValue("value")); }

void PlaceholderShape(ShapeContext& c) { c.set_output(0, c.attrs().Shape("shape")); }

void Placeholder(KernelContext& k) {
  const Shape& shape = k.attrs().Shape("shape");
  Reject("You must feed a value for placeholder tensor '{}' with dtype {}{}", k.node_name(), k.output_type(0),
         shape.unknown_rank() ? std::string() : Format(" and shape {}", shape));
}

void RequireDeclaredShape(const ShapeContext& c) {
  const Shape& declared = c.attrs().Shape("shape");
  Require(c.input(0).IsCompatibleWith(declared), "the shape {} is not compatible with the expected shape {}",
          c.input(0), declared);
}

// A feed may replace the default, so only the declaration holds.
void PlaceholderWithDefaultShape(ShapeContext& c) {
  RequireDeclaredShape(c);
  PlaceholderShape(c);
}

void EnsureShapeShape(ShapeContext& c) {
  RequireDeclaredShape(c);
  c.set_output(0, MergeShapes(c.input(0), c.attrs().Shape("shape")));
}

void IdentityNShape(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    c.set_output(i, c.input(i));
    if (const Span<const HandleShape> held = c.handle(i); !held.empty()) c.set_handle(i, {held.begin(), held.end()});
  }
}

void ForwardInputs(KernelContext& k) {
  for (int i = 0; i < k.num_inputs(); ++i) k.set_output(i, k.input(i));
}

void IdentityNGradient(GradientContext& g) {
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (g.has_grad(i)) g.set(i, g.grad(i));
  }
}

void PreventedGradient(GradientContext& g) {
  Fail(StatusCode::kNotFound, "the gradient is explicitly disabled: {}", g.attrs().String("message"));
}

void GuaranteeConst(KernelContext& k) {
  Require(k.input_type(0) != DT_RESOURCE, "the input cannot be a resource handle");
  ForwardInputs(k);
}

void CheckNumerics(KernelContext& k) {
  const Tensor& x = k.input(0);
  const Tensor wide = x.dtype() == DT_DOUBLE ? x : CastTo(x, DT_FLOAT);
  bool nan = false;
  bool below = false;
  bool above = false;
  Dispatch(kFloatTypes, wide.dtype(), [&]<class T>() {
    for (const T value : wide.values<T>()) {
      if (std::isfinite(value)) continue;
      (std::isnan(value) ? nan : value < 0 ? below : above) = true;
    }
  });
  if (!nan && !below && !above) return k.set_output(0, x);
  std::string found;
  const auto note = [&](bool present, const char* name) {
    if (present) found += (found.empty() ? "" : " and ") + std::string(name);
  };
  const bool signs = k.op() == "CheckNumericsV2";
  note(!signs && (below || above), "Inf");
  note(signs && below, "-Inf");
  note(signs && above, "+Inf");
  note(nan, "NaN");
  Reject("{} : Tensor had {} values", k.attrs().String("message"), found);
}

void CheckNumericsGradient(GradientContext& g) {
  const std::string message = "The gradient is not finite. " + g.attrs().String("message");
  g.set(0, g.Op(g.op(), {g.grad()}, {{"message", message}}));
}

constexpr uint32_t kMustBeFed = kStateful | kReadOnly;

const OpRecord kOps[] = {
    {.name = "Const", .shape = ConstShape, .run = Const, .gradient = ZeroGradient},
    {.name = "HostConst", .shape = ConstShape, .run = Const, .gradient = ZeroGradient},
    {.name = "Placeholder", .shape = PlaceholderShape, .run = Placeholder, .flags = kMustBeFed},
    {.name = "PlaceholderV2", .shape = PlaceholderShape, .run = Placeholder, .flags = kMustBeFed},
    {.name = "PlaceholderWithDefault",
     .shape = PlaceholderWithDefaultShape,
     .run = ForwardInputs,
     .gradient = IdentityGradient},
    {.name = "Identity", .shape = UnchangedShape, .gradient = IdentityGradient, .flags = kView},
    {.name = "DebugGradientIdentity", .shape = UnchangedShape, .gradient = IdentityGradient, .flags = kView},
    {.name = "StopGradient", .shape = UnchangedShape, .gradient = ZeroGradient, .flags = kView},
    {.name = "PreventGradient", .shape = UnchangedShape, .gradient = PreventedGradient, .flags = kView},
    {.name = "EnsureShape", .shape = EnsureShapeShape, .gradient = IdentityGradient, .flags = kView},
    {.name = "RefIdentity",
     .shape = UnchangedShape,
     .run = ForwardInputs,
     .gradient = IdentityGradient,
     .flags = kReadOnly},
    {.name = "DebugGradientRefIdentity",
     .shape = UnchangedShape,
     .run = ForwardInputs,
     .gradient = IdentityGradient,
     .flags = kReadOnly},
    {.name = "IdentityN", .shape = IdentityNShape, .run = ForwardInputs, .gradient = IdentityNGradient},
    {.name = "GuaranteeConst",
     .shape = UnchangedShape,
     .run = GuaranteeConst,
     .gradient = IdentityGradient,
     .flags = kReadOnly},
    {.name = "Snapshot", .shape = UnchangedShape, .run = CopyInput, .gradient = IdentityGradient},
    {.name = "DeepCopy", .shape = UnchangedShape, .run = CopyInput, .gradient = IdentityGradient, .flags = kReadOnly},
    {.name = "Copy", .shape = UnchangedShape, .run = CopyInput, .gradient = IdentityGradient},
    {.name = "CopyHost", .shape = UnchangedShape, .run = CopyInput, .gradient = IdentityGradient},
    {.name = "CheckNumerics", .shape = UnchangedShape, .run = CheckNumerics, .gradient = CheckNumericsGradient},
    {.name = "CheckNumericsV2", .shape = UnchangedShape, .run = CheckNumerics, .gradient = CheckNumericsGradient},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
