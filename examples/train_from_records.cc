// Writes pictures of shapes to compressed TFRecord files, and trains a network on them through a tf.data pipeline.
//
//   train_from_records FOLDER_FOR_THE_FILES

#include <cstdio>
#include <string>
#include <vector>

#include "network.h"
#include "tensorflow/cc/client/client_session.h"
#include "tensorflow/cc/ops/dataset_ops.h"
#include "tensorflow/cc/ops/dataset_ops_internal.h"
#include "tensorflow/cc/ops/experimental_dataset_ops_internal.h"
#include "tensorflow/core/example/example.pb.h"
#include "tensorflow/core/platform/env.h"

namespace {

namespace data = tensorflow::ops::internal;

constexpr int kFiles = 4;
constexpr int kPicturesPerFile = 1000;
constexpr int kPixels = kSide * kSide;

// Each record is a tf.train.Example with the features "image" and "label".
void WritePictures(const std::string& path) {
  const Batch batch(kPicturesPerFile);
  tf::Tensor records(tf::DT_STRING, {kPicturesPerFile});
  for (int64_t i = 0; i < kPicturesPerFile; ++i) {
    tf::Example example;
    auto& features = *example.mutable_features()->mutable_feature();
    const float* pixels = batch.images.flat<float>().data() + i * kPixels;
    features["image"].mutable_float_list()->mutable_value()->Add(pixels, pixels + kPixels);
    features["label"].mutable_int64_list()->add_value(batch.labels.vec<int32_t>()(i));
    records.vec<tf::tstring>()(i) = example.SerializeAsString();
  }
  const tf::Scope scope = tf::Scope::NewRootScope();
  const Output dataset = data::TensorSliceDataset(scope, {tf::Input(records)}, {tf::TensorShape()});
  const tf::Operation write = data::DatasetToTFRecord(scope, dataset, path, "GZIP");
  TF_CHECK_OK(tf::ClientSession(scope).Run({}, {}, {write}, nullptr));
}

// Shuffled batches without end. Once `start` has run, each run that needs `images` or `labels` takes the next batch.
struct Pipeline {
  Pipeline(const tf::Scope& scope, const tf::Tensor& paths) {
    const std::vector<tf::DataType> types = {tf::DT_STRING};
    const std::vector<tf::PartialTensorShape> one = {tf::TensorShape()};
    const std::vector<tf::PartialTensorShape> several = {tf::PartialTensorShape({-1})};
    constexpr int64_t kSeed = 1;
    Output dataset = data::TFRecordDataset(scope, paths, "GZIP", int64_t{0});
    dataset = data::ShuffleDataset(scope, dataset, int64_t{kPicturesPerFile}, kSeed, kSeed, types, one);
    dataset = data::RepeatDataset(scope, dataset, int64_t{-1}, types, one);
    dataset = data::BatchDataset(scope, dataset, int64_t{32}, types, several);
    const Output iterator = ops::Iterator(scope, "", "", types, several);
    start = ops::MakeIterator(scope, dataset, iterator);

    const Output records = ops::IteratorGetNext(scope, iterator, types, several).components[0];
    // An empty default makes a feature required.
    const ops::ParseExample parsed(scope, records, tf::Tensor(tf::DT_STRING, {0}), tf::OutputList(), {"image", "label"},
                                   {tf::Tensor(tf::DT_FLOAT, {0}), tf::Tensor(tf::DT_INT64, {0})}, {},
                                   {tf::TensorShape({kSide, kSide, 1}), tf::TensorShape()});
    images = parsed.dense_values[0];
    labels = ops::Cast(scope, parsed.dense_values[1], tf::DT_INT32);
  }

  tf::Operation start;
  Output images;
  Output labels;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: train_from_records FOLDER_FOR_THE_FILES\n", stderr);
    return 1;
  }
  TF_CHECK_OK(tf::Env::Default()->RecursivelyCreateDir(argv[1]));
  tf::Tensor paths(tf::DT_STRING, {kFiles});
  for (int i = 0; i < kFiles; ++i) {
    const std::string path = std::string(argv[1]) + "/shapes-" + std::to_string(i) + ".tfrecord.gz";
    WritePictures(path);
    paths.vec<tf::tstring>()(i) = path;
  }

  const tf::Scope scope = tf::Scope::NewRootScope();
  const Pipeline pipeline(scope, paths);
  const Network network(scope, pipeline.images, pipeline.labels);
  const tf::ClientSession session(scope);
  TF_CHECK_OK(session.Run({}, {}, network.initializers, nullptr));
  TF_CHECK_OK(session.Run({}, {}, {pipeline.start}, nullptr));

  const Batch test(500);
  std::vector<tf::Tensor> results;
  for (int step = 1; step <= 300; ++step) {
    TF_CHECK_OK(session.Run({}, {}, {network.train}, nullptr));
    if (step != 1 && step % 50 != 0) continue;
    // What is fed takes the place of the pipeline.
    TF_CHECK_OK(session.Run({{network.images, test.images}, {network.labels, test.labels}},
                            {network.loss, network.probabilities}, &results));
    std::printf("step %3d: loss %.3f, %3d%% right\n", step, results[0].scalar<float>()(), test.Score(results[1]));
  }
  return 0;
}
