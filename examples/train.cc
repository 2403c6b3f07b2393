// Trains a small convolutional network to tell four shapes apart, saves it as a SavedModel, and loads that again.
//
//   train FOLDER_FOR_THE_MODEL

#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

#include "runnel/extensions.h"
#include "shapes.h"
#include "tensorflow/cc/client/client_session.h"
#include "tensorflow/cc/framework/gradients.h"
#include "tensorflow/cc/ops/resource_variable_ops.h"
#include "tensorflow/cc/ops/standard_ops.h"
#include "tensorflow/cc/saved_model/loader.h"

namespace {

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
  explicit Network(const tf::Scope& scope) : scope_(scope) {
    images = ops::Placeholder(scope.WithOpName("images"), tf::DT_FLOAT, ops::Placeholder::Shape({-1, kSide, kSide, 1}));
    labels = ops::Placeholder(scope.WithOpName("labels"), tf::DT_INT32, ops::Placeholder::Shape({-1}));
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

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: train FOLDER_FOR_THE_MODEL\n", stderr);
    return 1;
  }
  const tf::Scope scope = tf::Scope::NewRootScope();
  const Network network(scope);
  const tf::ClientSession session(scope);
  TF_CHECK_OK(session.Run({}, {}, network.initializers, nullptr));

  const Batch test(500);
  std::vector<tf::Tensor> results;
  for (int step = 1; step <= 300; ++step) {
    const Batch batch(32);
    TF_CHECK_OK(
        session.Run({{network.images, batch.images}, {network.labels, batch.labels}}, {}, {network.train}, nullptr));
    if (step != 1 && step % 50 != 0) continue;
    TF_CHECK_OK(session.Run({{network.images, test.images}, {network.labels, test.labels}},
                            {network.loss, network.probabilities}, &results));
    std::printf("step %3d: loss %.3f, %3d%% right\n", step, results[0].scalar<float>()(), test.Score(results[1]));
  }
  TF_CHECK_OK(runnel::SaveModel(
      session, argv[1], {{{{"images", network.images.name()}}, {{"probabilities", network.probabilities.name()}}}}));

  tf::SavedModelBundleLite model;
  TF_CHECK_OK(tf::LoadSavedModel({}, {}, argv[1], {tf::kSavedModelTagServe}, &model));
  runnel::KeyedTensors outputs;
  TF_CHECK_OK(runnel::RunSignature(*model.GetSession(), "", {{"images", test.images}}, &outputs));
  std::printf("saved to %s and loaded again: %d%% right\n", argv[1], test.Score(outputs["probabilities"]));
  return 0;
}
