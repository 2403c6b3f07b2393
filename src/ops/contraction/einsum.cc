// Einsum as one batch of matrix products, which reads and writes the tensors where they lie whenever it can.

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/array/strided_copy.h"
#include "ops/contraction/einsum_equation.h"
#include "ops/contraction/matmul.h"
#include "ops/math/reducer.h"
#include "ops/op.h"

namespace runnel {
namespace {

constexpr char kEllipsis = EinsumEquation::kEllipsis;

EinsumEquation EquationOf(const NodeContext& node) {
  return EinsumEquation::Parse(node.attrs().String("equation"), node.num_inputs());
}

bool Has(const std::string& term, char label) { return term.find(label) != std::string::npos; }

void EinsumShape(ShapeContext& c) {
  const EinsumEquation equation = EquationOf(c);
  std::vector<Shape> shapes;
  for (int i = 0; i < c.num_inputs(); ++i) {
    const auto labels = static_cast<int>(equation.inputs[i].size());
    const bool has_ellipsis = Has(equation.inputs[i], kEllipsis);
    if (!c.input(i).unknown_rank()) {
      shapes.push_back(c.input(i));
    } else if (has_ellipsis && Has(equation.output, kEllipsis)) {
      return;
    } else {
      shapes.push_back(Shape::OfRank(labels - (has_ellipsis ? 1 : 0)));
    }
  }
  const EinsumLabels labels(equation, shapes);
  c.set_output(0, labels.ShapeOf(labels.output));
}

// The stride of each label in a tensor. A repeated label walks a diagonal, and axes of size 1 are left out.
class LabelStrides {
 public:
  LabelStrides(const Dims& labels, const Shape& shape) {
    const Dims strides = StridesOf(TensorShape::From(shape));
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!strides_.contains(labels[axis])) labels_.push_back(labels[axis]);
      strides_[labels[axis]] += strides[axis];
    }
  }

  const Dims& labels() const { return labels_; }
  int64_t operator[](int64_t label) const { return strides_.contains(label) ? strides_.at(label) : 0; }
  Layout Along(const Dims& labels) const {
    Layout layout;
    for (const int64_t label : labels) layout.strides.push_back((*this)[label]);
    return layout;
  }

 private:
  Dims labels_;
  std::map<int64_t, int64_t> strides_;
};

Dims Select(const Dims& labels, FunctionRef<bool(int64_t)> wanted) {
  Dims selected;
  for (const int64_t label : labels) {
    if (wanted(label)) selected.push_back(label);
  }
  return selected;
}

Dims Join(Dims first, const Dims& second) {
  for (const int64_t label : second) first.push_back(label);
  return first;
}

// An input, which can be made dense in another order and summed over the labels that it alone has.
class Factor {
 public:
  Factor(const Dims& labels, const Shape& shape) : strides_(labels, shape) {}

  const LabelStrides& strides() const { return strides_; }
  const std::string& recipe() const { return recipe_; }

  // At most once.
  void Arrange(DataType type, const EinsumLabels& all, const Dims& kept) {
    const Dims order = Join(kept, Select(strides_.labels(), [&](int64_t label) {
                              return std::find(kept.begin(), kept.end(), label) == kept.end();
                            }));
    copied_shape_ = TensorShape::From(all.ShapeOf(order));
    kept_shape_ = TensorShape::From(all.ShapeOf(kept));
    const Layout from = strides_.Along(order);
    if (from.strides != StridesOf(copied_shape_)) copy_ = StridedCopy::Into(type, copied_shape_, from);
    recipe_ = Format("{} {} {}", copied_shape_, from.strides, kept.size());
    strides_ = LabelStrides(kept, kept_shape_);
    for (size_t axis = kept.size(); axis < order.size(); ++axis) summed_.push_back(static_cast<int64_t>(axis));
  }

  Tensor Read(Tensor input, ThreadPool& pool) const {
    if (copy_) {
      Tensor copied(input.dtype(), copied_shape_);
      copy_->Run(pool, copied.data(), input.data());
      input = std::move(copied);
    }
    if (summed_.empty()) return input;
    Tensor sums(input.dtype(), kept_shape_);
    Reduce(Fold::kSum, input.Reshaped(copied_shape_), summed_, sums, pool);
    return sums;
  }

 private:
  LabelStrides strides_;
  std::optional<StridedCopy> copy_;
  TensorShape copied_shape_;
  TensorShape kept_shape_;
  Dims summed_;
  std::string recipe_;
};

// Copies a result into output 0, which has zeros off the diagonal of any repeated label.
class ResultWriter {
 public:
  ResultWriter(DataType type, const EinsumLabels& all, const LabelStrides& to, const LabelStrides& from)
      : copy_(type, all.ShapeOf(to.labels()).dim_sizes(), to.Along(to.labels()), from.Along(to.labels())),
        sparse_(all.ShapeOf(to.labels()).num_elements() != all.ShapeOf(all.output).num_elements()) {}

  void Write(const Tensor& result, KernelContext& k) const {
    if (sparse_) SetZero(k.output(0));
    copy_.Run(k.pool(), k.output(0).data(), result.data());
  }

 private:
  StridedCopy copy_;
  bool sparse_;
};

Kernel PrepareUnary(KernelContext& k, const EinsumLabels& all, const LabelStrides& output) {
  Factor operand(all.inputs[0], k.input(0).shape());
  const Dims kept = Select(operand.strides().labels(), [&](int64_t label) { return output[label] != 0; });
  if (kept != operand.strides().labels()) operand.Arrange(k.output_type(0), all, kept);
  const ResultWriter writer(k.output_type(0), all, output, operand.strides());
  return [operand, writer](KernelContext& k) { writer.Write(operand.Read(k.input(0), k.pool()), k); };
}

Kernel PrepareBinary(KernelContext& k, const EinsumLabels& all, const LabelStrides& output) {
  const DataType type = k.output_type(0);
  std::vector<Factor> operands = {{all.inputs[0], k.input(0).shape()}, {all.inputs[1], k.input(1).shape()}};
  const LabelStrides& a = operands[0].strides();
  const LabelStrides& b = operands[1].strides();
  const Dims batch = Select(output.labels(), [&](int64_t label) { return a[label] != 0 && b[label] != 0; });
  const Dims free[] = {Select(output.labels(), [&](int64_t label) { return b[label] == 0; }),
                       Select(output.labels(), [&](int64_t label) { return a[label] == 0; })};
  const Dims summed = Select(a.labels(), [&](int64_t label) { return b[label] != 0 && output[label] == 0; });
  const auto axes_of = [&](const Dims& labels, const LabelStrides& x, const LabelStrides& y, const LabelStrides& z) {
    std::vector<ProductAxis> axes;
    for (const int64_t label : labels) axes.push_back({all.sizes.at(label), x[label], y[label], z[label]});
    return axes;
  };
  // Whether these labels, in this order, are one axis of the tensor.
  const auto joins = [&](const Dims& labels, const LabelStrides& strides) {
    const LabelStrides dense(labels, all.ShapeOf(labels));
    return JoinAxes(axes_of(labels, strides, strides, dense)).size() <= 1;
  };

  for (int i = 0; i < 2; ++i) {
    const LabelStrides& strides = operands[i].strides();
    const Dims kept = Join(batch, Join(free[i], summed));
    if (kept.size() < strides.labels().size() || !joins(free[i], strides) || !joins(summed, strides)) {
      operands[i].Arrange(type, all, kept);
    }
  }
  const Dims order = Join(batch, Join(free[0], free[1]));
  const TensorShape result_shape = TensorShape::From(all.ShapeOf(order));
  const bool ends_in_batch = !batch.empty() && output[batch.back()] == 1 && order.size() > batch.size();
  const bool direct = result_shape.num_elements() == k.output_shape(0).num_elements() && !ends_in_batch &&
                      joins(free[0], output) && joins(free[1], output);
  const LabelStrides result = direct ? output : LabelStrides(order, result_shape);
  std::optional<ResultWriter> writer;
  if (!direct) writer.emplace(type, all, output, result);

  StridedProduct product(type, axes_of(Join(order, summed), a, b, result));
  std::vector<std::optional<Tensor>> constants(2);
  for (int i = 0; i < 2; ++i) {
    if (!k.is_constant(i)) continue;
    constants[i] = operands[i].Read(k.input(i), k.pool());
    product.SetConstant(k, i, k.input(i), operands[i].recipe(), constants[i]->data());
  }
  return [=](KernelContext& k) {
    const auto read = [&](int i) { return constants[i] ? *constants[i] : operands[i].Read(k.input(i), k.pool()); };
    const Tensor to = writer ? Tensor(type, result_shape) : k.output(0);
    product.Run(read(0).data(), read(1).data(), to.data(), k.pool());
    if (writer) writer->Write(to, k);
  };
}

Kernel PrepareEinsum(KernelContext& k) {
  std::vector<Shape> shapes;
  for (int i = 0; i < k.num_inputs(); ++i) {
    if (k.input(i).NumElements() == 0) return [](KernelContext& k) { SetZero(k.output(0)); };
    shapes.push_back(k.input(i).shape());
  }
  const EinsumLabels all(EquationOf(k), shapes);
  const LabelStrides output(all.output, k.output_shape(0));
  return k.num_inputs() == 1 ? PrepareUnary(k, all, output) : PrepareBinary(k, all, output);
}

Expr Einsum(GradientContext& g, const EinsumEquation& equation, std::vector<Expr> operands) {
  return g.Op("Einsum", {std::move(operands)}, {{"equation", equation.ToString()}});
}

// Gives the axes under an ellipsis labels of their own, so that they can be summed over.
void SpellOutEllipsis(EinsumEquation& equation, int rank) {
  std::string labels;
  const std::string used = equation.ToString();
  for (char label = '0'; labels.size() < rank; ++label) {
    if (label > 'z') return;
    if (!Has(used, label)) labels += label;
  }
  for (std::string* term : {&equation.inputs.front(), &equation.inputs.back(), &equation.output}) {
    if (Has(*term, kEllipsis)) term->replace(term->find(kEllipsis), 1, labels);
  }
}

Expr OperandGradient(GradientContext& g, EinsumEquation equation, int i) {
  const Expr x = g.input(i);
  const int other = g.num_inputs() - 1 - i;
  if (const int rank = g.shape(g.input(other)).rank();
      rank >= 0 && !Has(equation.inputs[i], kEllipsis) && Has(equation.inputs[other], kEllipsis)) {
    SpellOutEllipsis(equation, rank + 1 - static_cast<int>(equation.inputs[other].size()));
  }
  const std::string& term = equation.inputs[i];
  EinsumEquation backward = {.inputs = {equation.output}};
  std::vector<Expr> operands = {g.grad()};
  if (other != i) {
    backward.inputs.push_back(equation.inputs[other]);
    operands.push_back(g.Conj(g.input(other)));
  }
  // First the gradient for each distinct label that reached the output, with any ellipsis in front.
  const std::string reached = backward.inputs.front() + backward.inputs.back();
  std::string core = Has(term, kEllipsis) ? std::string(1, kEllipsis) : "";
  bool complete = true;
  for (const char label : term) {
    if (!Has(core, label) && Has(reached, label)) core += label;
    complete &= Has(core, label);
  }
  const bool broadcasts = other != i && Has(equation.inputs[other], kEllipsis);
  backward.output = broadcasts && !Has(core, kEllipsis) ? kEllipsis + core : core;
  if (complete && !broadcasts) backward.output = term;
  Expr gradient = Einsum(g, backward, operands);
  if (broadcasts) gradient = g.Unbroadcast(gradient, core == term ? x : Einsum(g, {{term}, core}, {x}));
  if (!complete) return Einsum(g, {{core, term}, term}, {gradient, g.Op("OnesLike", {x})});
  return broadcasts && core != term ? Einsum(g, {{core}, term}, {gradient}) : gradient;
}

void EinsumGradient(GradientContext& g) {
  for (int i = 0; i < g.num_inputs(); ++i) {
    if (g.needs(i)) g.set(i, OperandGradient(g, EquationOf(g), i));
  }
}

const OpRecord kOps[] = {
    {.name = "Einsum",
     .shape = EinsumShape,
     .prepare = PrepareEinsum,
     .gradient = EinsumGradient,
     .flags = kHalfViaFloat},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
