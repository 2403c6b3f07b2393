#pragma once

// The small convolutional network that the C++ examples train, and batches of pictures for it.

#include <cmath>
#include <string>
#include <vector>

#include "shapes.h"
#include "tensorflow/cc/framework/gradients.h"
#include "tensorflow/cc/ops/resource_variable_ops.h"
#include "tensorflow/cc/ops/standard_ops.h"

namespace tf = tensorflow;
namespace ops = tensorflow::ops;
using tf::Output;

struct Batch {
  explicit Batch(int64_t count) : images(tf::DT_FLOAT, {count, kSide, kSide, 1}), labels(tf::DT_INT32, {count}) {
    DrawShapes(static_cast<int>(count), images.flat<float>().data(), labels.flat<int32_t>().data());
  }
  int Score(const tf::Tensor& scores) const {
    return PercentRight(static_cast<int>(labels.NumElements()), scores.flat<float>().data(),
                        labels.flat<int32_t>().data());
  }

  tf::Tensor images;
  tf::Tensor labels;
};

class Network {
 public:
  Network(const tf::Scope& scope, const Output& images, const Output& labels)
      : images(images), labels(labels), scope_(scope) {
    const Output features = Convolve(Convolve(ops::Mul(scope, images, 1.0F / 255), 1, 16), 16, 32);
    constexpr int kFeatures = kSide / 4 * kSide / 4 * 32;
    const Output hidden = ops::Relu(scope, Dense(ops::Reshape(scope, features, {-1, kFeatures}), kFeatures, 64));
    const Output logits = Dense(hidden, 64, kShapes);
    probabilities = ops::Softmax(scope, logits);
    loss = ops::Mean(scope.WithOpName("loss"), ops::SparseSoftmaxCrossEntropyWithLogits(scope, logits, labels).loss, 0);
    AddTraining();
  }

  Output images;
  Output labels;
  Output probabilities;
  Output loss;
  std::vector<tf::Operation> initializers;
  tf::Operation train;

 private:
  // A variable that starts as normal noise of this deviation.
  Output Variable(const tf::TensorShape& shape, float deviation) {
    const int seed = static_cast<int>(initializers.size()) + 1;
    const std::string name = "variable" + std::to_string(seed);
    const Output handle =
        ops::VarHandleOp(scope_.WithOpName(name), tf::DT_FLOAT, shape, ops::VarHandleOp::SharedName(name));
    tf::Tensor sizes(tf::DT_INT64, {shape.dims()});
    for (int i = 0; i < shape.dims(); ++i) sizes.vec<int64_t>()(i) = shape.dim_size(i);
    const Output noise = ops::RandomNormal(scope_, sizes, tf::DT_FLOAT, ops::RandomNormal::Seed(seed));
    initializers.push_back(ops::AssignVariableOp(scope_, handle, ops::Mul(scope_, noise, deviation)));
    return handle;
  }

  Output Weight(const tf::TensorShape& shape, int inputs) {
    handles_.push_back(Variable(shape, inputs > 0 ? std::sqrt(2.0F / static_cast<float>(inputs)) : 0));
    velocities_.push_back(Variable(shape, 0));
    return ops::ReadVariableOp(scope_, handles_.back(), tf::DT_FLOAT);
  }

  Output Convolve(const Output& x, int inputs, int outputs) {
    const Output sums = ops::Conv2D(scope_, x, Weight({3, 3, inputs, outputs}, 9 * inputs), {1, 1, 1, 1}, "SAME");
    const Output active = ops::Relu(scope_, ops::BiasAdd(scope_, sums, Weight({outputs}, 0)));
    return ops::MaxPool(scope_, active, {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
  }

  Output Dense(const Output& x, int inputs, int outputs) {
    const Output sums = ops::MatMul(scope_, x, Weight({inputs, outputs}, inputs));
    return ops::BiasAdd(scope_, sums, Weight({outputs}, 0));
  }

  void AddTraining() {
    std::vector<Output> gradients;
    TF_CHECK_OK(tf::AddSymbolicGradients(scope_, {loss}, handles_, &gradients));
    std::vector<tf::Operation> updates;
    for (size_t i = 0; i < handles_.size(); ++i) {
      updates.push_back(ops::ResourceApplyMomentum(scope_, handles_[i], velocities_[i], 0.01F, gradients[i], 0.9F));
    }
    train = ops::NoOp(scope_.WithOpName("train").WithControlDependencies(updates));
  }

  tf::Scope scope_;
  std::vector<Output> handles_;
  std::vector<Output> velocities_;
};
