// Trains a small convolutional network to tell four shapes apart, saves it as a SavedModel, and loads that again.
//
//   train FOLDER_FOR_THE_MODEL

#include <cstdio>
#include <vector>

#include "network.h"
#include "runnel/extensions.h"
#include "tensorflow/cc/client/client_session.h"
#include "tensorflow/cc/saved_model/loader.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: train FOLDER_FOR_THE_MODEL\n", stderr);
    return 1;
  }
  const tf::Scope scope = tf::Scope::NewRootScope();
  const Network network(
      scope, ops::Placeholder(scope.WithOpName("images"), tf::DT_FLOAT, ops::Placeholder::Shape({-1, kSide, kSide, 1})),
      ops::Placeholder(scope.WithOpName("labels"), tf::DT_INT32, ops::Placeholder::Shape({-1})));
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
