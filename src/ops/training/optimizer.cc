#include "ops/training/optimizer.h"

#include <algorithm>
#include <vector>

#include "ops/indexing/rows.h"
#include "ops/state/handles.h"
#include "ops/variable.h"

namespace runnel {
namespace {

constexpr int kMaxVariables = 1 + Stretch<float>::kMaxSlots;
// An element costs about this many cycles for each variable, in memory traffic or in roots and divisions.
constexpr int64_t kCyclesPerVariable = 1;

// Which input is which. The variables come first.
struct InputRoles {
  InputRoles(const Optimizer& optimizer, GradientForm form) {
    int input = 0;
    for (const char letter : optimizer.inputs) {
      if (letter == 'i' && form == GradientForm::kDense) continue;
      if (letter == 'v') {
        ++variables;
      } else if (letter == 'g') {
        grad = input;
      } else if (letter == 'i') {
        indices = input;
      } else {
        scalars.emplace_back(input, letter);
      }
      ++input;
    }
  }

  int variables = 0;
  int grad = 0;
  int indices = -1;
  std::vector<std::pair<int, char>> scalars;
};

void CheckSign(KernelContext& k, int input, char letter, bool option) {
  if (letter == 's') return;
  const double value = ScalarDouble(k.input(input));
  // A rate that multiplies rather than divides may be zero.
  const bool may_be_zero = letter != 'p' || (option && k.attrs().Has("multiply_linear_by_lr"));
  const bool holds = (letter == 'm' ? value < 0 : value > 0) || (may_be_zero && value == 0);
  Require(holds, "input {} must be {}{}, but is {}", input, letter == 'm' ? "negative" : "positive",
          may_be_zero ? " or zero" : "", value);
}

// Runs a formula over parts of the variables. Half types go through float a block at a time.
template <class T>
class Updater {
 public:
  Updater(Formula<T> formula, const Stretch<T>& settings, Span<Tensor* const> variables, const Tensor& grad)
      : formula_(formula), settings_(settings), variables_(variables), grad_(grad) {}

  void Update(int64_t offset, int64_t grad_offset, int64_t count) const {
    if (grad_.dtype() != kDataTypeOf<T>) return UpdateWidened(offset, grad_offset, count);
    T* starts[kMaxVariables] = {};
    for (size_t v = 0; v < variables_.size(); ++v) starts[v] = variables_[v]->base<T>() + offset;
    Run(starts, grad_.base<T>() + grad_offset, count);
  }

 private:
  void Run(T* const* starts, const T* grad, int64_t count) const {
    Stretch<T> stretch = settings_;
    stretch.var = starts[0];
    std::copy_n(starts + 1, Stretch<T>::kMaxSlots, stretch.slots);
    stretch.grad = grad;
    stretch.count = count;
    formula_(stretch);
  }

  void UpdateWidened(int64_t offset, int64_t grad_offset, int64_t count) const {
    constexpr int64_t kBlock = 512;
    T blocks[kMaxVariables + 1][kBlock];
    T* const starts[] = {blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]};
    for (int64_t done = 0; done < count; done += kBlock) {
      const TensorShape shape({std::min(kBlock, count - done)});
      const auto convert = [&](const Tensor& whole, int64_t at, T* block, bool widen) {
        Tensor narrow(whole.dtype(), shape, whole.base<uint16_t>() + at + done, nullptr);
        Tensor wide(kDataTypeOf<T>, shape, block, nullptr);
        widen ? CastElements(narrow, wide) : CastElements(wide, narrow);
      };
      convert(grad_, grad_offset, starts[kMaxVariables], true);
      for (size_t v = 0; v < variables_.size(); ++v) convert(*variables_[v], offset, starts[v], true);
      Run(starts, starts[kMaxVariables], shape[0]);
      for (size_t v = 0; v < variables_.size(); ++v) convert(*variables_[v], offset, starts[v], false);
    }
  }

  const Formula<T> formula_;
  const Stretch<T>& settings_;
  const Span<Tensor* const> variables_;
  const Tensor& grad_;
};

using RangeUpdate = FunctionRef<void(int64_t offset, int64_t grad_offset, int64_t count)>;

void UpdateRows(ThreadPool& pool, const Tensor& var, const Tensor& grad, const Tensor& indices, int64_t cost,
                RangeUpdate update) {
  Require(var.dims() >= 1 && grad.shape().Sub(1) == var.shape().Sub(1),
          "the rows of the gradient, of shape {}, do not fit the variable, of shape {}", grad.shape(), var.shape());
  const Dims rows = CheckedRows(indices, var.dim_size(0));
  if (grad.NumElements() == 0) return;
  const int64_t width = grad.NumElements() / grad.dim_size(0);
  // A row that repeats is updated each time, in order, so one task gets all of its updates.
  const int64_t tasks = pool.WorthSplitting(static_cast<double>(grad.NumElements() * cost)) ? pool.threads() : 1;
  pool.Run(tasks, [&](int64_t task, int /*worker*/) {
    for (size_t i = 0; i < rows.size(); ++i) {
      if (tasks == 1 || rows[i] % tasks == task) update(rows[i] * width, static_cast<int64_t>(i) * width, width);
    }
  });
}

void UpdateVariables(KernelContext& k, const InputRoles& roles, Span<Tensor* const> values, RangeUpdate update) {
  const Tensor& var = *values[0];
  const Tensor& grad = k.input(roles.grad);
  for (const Tensor* value : values) {
    Require(value->dtype() == grad.dtype(), "a variable holds {}, but the gradient is {}", value->dtype(),
            grad.dtype());
    Require(value->IsSameSize(var), "the variable has the shape {}, but one of its slots has the shape {}", var.shape(),
            value->shape());
  }
  const int64_t cost = kCyclesPerVariable * roles.variables;
  if (roles.indices >= 0) return UpdateRows(k.pool(), var, grad, k.input(roles.indices), cost, update);
  Require(grad.IsSameSize(var), "the variable has the shape {}, but the gradient has the shape {}", var.shape(),
          grad.shape());
  k.pool().For(var.NumElements(), cost, [&](int64_t begin, int64_t end) { update(begin, begin, end - begin); });
}

template <class T>
void Apply(KernelContext& k, const InputRoles& roles, Formula<T> formula, bool option) {
  Stretch<T> settings;
  settings.option = option;
  settings.sparse = roles.indices >= 0;
  T* scalar = settings.scalars;
  for (const auto& [input, letter] : roles.scalars) {
    CheckSign(k, input, letter, option);
    *scalar++ = *CastTo(k.input(input), kDataTypeOf<T>).template base<T>();
  }
  Variable* variables[kMaxVariables];
  for (int v = 0; v < roles.variables; ++v) variables[v] = &VariableOf(k.input(v));
  Variable::UpdateAll({variables, static_cast<size_t>(roles.variables)}, [&](Span<Tensor* const> values) {
    const Updater<T> updater(formula, settings, values, k.input(roles.grad));
    UpdateVariables(k, roles, values, [&](int64_t offset, int64_t grad_offset, int64_t count) {
      updater.Update(offset, grad_offset, count);
    });
  });
  if (k.num_outputs() > 0) k.set_output(0, k.input(0));
}

}  // namespace

void OptimizerShape(ShapeContext& c, const Optimizer& optimizer, GradientForm form) {
  const InputRoles roles(optimizer, form);
  Shape shape;
  for (int v = 0; v < roles.variables; ++v) {
    if (IsRefType(c.input_type(v))) {
      shape = MergeShapes(shape, c.input(v));
    } else if (!c.handle(v).empty()) {
      shape = MergeShapes(shape, c.handle(v)[0].shape);
    }
  }
  for (const auto& scalar : roles.scalars) RequireScalar(c, scalar.first);
  Shape grad = c.input(roles.grad);
  if (roles.indices >= 0) {
    MergeDims(c.input(roles.indices, 1)[0], c.input_at_least(roles.grad, 1)[0]);
    grad.set_dim(0, kUnknownDim);
  }
  shape = MergeShapes(shape, grad);
  if (c.num_outputs() > 0) c.set_output(0, shape);
}

Kernel PrepareOptimizer(KernelContext& k, const Optimizer& optimizer, GradientForm form) {
  const InputRoles roles(optimizer, form);
  const Attrs& attrs = k.attrs();
  const bool option = attrs.BoolOr("use_nesterov", false) || attrs.BoolOr("update_slots", false) ||
                      attrs.BoolOr("multiply_linear_by_lr", false);
  const DataType type = k.input_type(roles.grad);
  const bool is_half = type == DT_HALF || type == DT_BFLOAT16;
  return Dispatch(kFloatAndComplexTypes, is_half ? DT_FLOAT : type, [&]<class T>() -> Kernel {
    const Formula<T> formula = std::get<Formula<T>>(optimizer.formulas);
    Require(formula != nullptr, "the data type {} is not supported here", type);
    return [=](KernelContext& k) { Apply(k, roles, formula, option); };
  });
}

}  // namespace runnel
