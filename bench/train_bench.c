// Times one training step of the network that examples/train.cc saves. It uses only TensorFlow's C API, so the same
// program times whichever libtensorflow.so.2 the dynamic loader finds.
//
//   train_bench MODEL_FOLDER [BATCH [THREADS]]

#define _POSIX_C_SOURCE 200809L

#include <time.h>

#include "example.h"
#include "shapes.h"

enum { kWarmUpSteps = 20, kTimedSteps = 200 };

static double Milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

static int Ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static TF_Operation* Find(TF_Graph* graph, const char* name) {
  TF_Operation* operation = TF_GraphOperationByName(graph, name);
  if (operation == NULL) Stop(name, "the model has no such operation");
  return operation;
}

int main(int argc, char** argv) {
  const int64_t batch = argc > 2 ? strtol(argv[2], NULL, 10) : 32;
  const long threads = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
  if (argc < 2 || batch < 1 || batch > 65536 || threads < 0 || threads > 127) {
    Stop("usage", "train_bench MODEL_FOLDER [BATCH [THREADS]]");
  }
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  // A ConfigProto of intra_op_parallelism_threads and inter_op_parallelism_threads.
  const unsigned char config[] = {0x10, (unsigned char)threads, 0x28, (unsigned char)threads};
  TF_SetConfig(options, config, sizeof config, status);
  Check(status);
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  Check(status);

  const TF_Output feeds[] = {{Find(graph, "images"), 0}, {Find(graph, "labels"), 0}};
  const TF_Output loss = {Find(graph, "loss"), 0};
  const TF_Operation* train = Find(graph, "train");
  TF_Tensor* values[] = {
      TF_AllocateTensor(TF_FLOAT, (int64_t[]){batch, kSide, kSide, 1}, 4, batch * kSide * kSide * sizeof(float)),
      TF_AllocateTensor(TF_INT32, &batch, 1, batch * sizeof(int32_t))};
  double times[kWarmUpSteps + kTimedSteps];
  float first_loss = 0;
  for (int step = 0; step < kWarmUpSteps + kTimedSteps; ++step) {
    DrawShapes((int)batch, TF_TensorData(values[0]), TF_TensorData(values[1]));
    TF_Tensor* result = NULL;
    const double start = Milliseconds();
    TF_SessionRun(session, NULL, feeds, values, 2, &loss, &result, 1, &train, 1, NULL, status);
    times[step] = Milliseconds() - start;
    Check(status);
    if (step == 0) first_loss = *(float*)TF_TensorData(result);
    TF_DeleteTensor(result);
  }
  qsort(times + kWarmUpSteps, kTimedSteps, sizeof(double), Ascending);
  printf("first loss %.5f\nfirst step %.3f ms\nmedian step %.3f ms\n", first_loss, times[0],
         times[kWarmUpSteps + kTimedSteps / 2]);

  for (int i = 0; i < 2; ++i) TF_DeleteTensor(values[i]);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
