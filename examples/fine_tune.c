// Teaches the demo's Keras SavedModel, which has seen only light shapes on a dark ground, to know dark ones too.
//
//   fine_tune examples/demo_model FOLDER_FOR_THE_RESULT

#include <string.h>

#include "example.h"
#include "runnel/c_extensions.h"
#include "shapes.h"

enum { kBatch = 32, kTestBatch = 500, kSteps = 600, kMostWeights = 16 };

static TF_Status* status;
static TF_Graph* graph;

// Every operation added here is of a different type or works on a different tensor, which makes its name unique.
static TF_OperationDescription* Start(const char* type, const TF_Output* inputs, int count) {
  char name[256];
  snprintf(name, sizeof name, "tuning/%s/%s", type, count > 0 ? TF_OperationName(inputs[0].oper) : "input");
  TF_OperationDescription* op = TF_NewOperation(graph, type, name);
  for (int i = 0; i < count; ++i) TF_AddInput(op, inputs[i]);
  return op;
}

static TF_Output AddRate(float rate) {
  TF_Tensor* value = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof rate);
  memcpy(TF_TensorData(value), &rate, sizeof rate);
  TF_OperationDescription* op = Start("Const", NULL, 0);
  TF_SetAttrType(op, "dtype", TF_FLOAT);
  TF_SetAttrTensor(op, "value", value, status);
  TF_DeleteTensor(value);
  return Finish(op, status);
}

// Returns an operation that moves every weight against the gradient of the summed cross-entropy.
static TF_Operation* AddTraining(TF_Output probabilities, TF_Output labels) {
  // An exported model is one call, which takes the picture and the variables.
  TF_Output weights[kMostWeights];
  int count = 0;
  for (int i = 0; i < TF_OperationNumInputs(probabilities.oper) && count < kMostWeights; ++i) {
    const TF_Output input = TF_OperationInput((TF_Input){probabilities.oper, i});
    if (TF_OperationOutputType(input) == TF_RESOURCE) weights[count++] = input;
  }
  const TF_Output logits = Finish(Start("Log", &probabilities, 1), status);
  TF_Output loss = Finish(Start("SparseSoftmaxCrossEntropyWithLogits", (TF_Output[]){logits, labels}, 2), status);
  TF_Output gradients[kMostWeights];
  TF_AddGradients(graph, &loss, 1, weights, count, NULL, status, gradients);
  Check(status);

  const TF_Output rate = AddRate(0.02F / kBatch);
  TF_OperationDescription* step = Start("NoOp", NULL, 0);
  for (int i = 0; i < count; ++i) {
    const TF_Output inputs[] = {weights[i], rate, gradients[i]};
    TF_AddControlInput(step, Finish(Start("ResourceApplyGradientDescent", inputs, 3), status).oper);
  }
  return Finish(step, status).oper;
}

// Makes a tensor of pictures, of which the first `dark` are negatives, and one of their labels.
static void NewBatch(int64_t count, int dark, TF_Tensor* batch[2]) {
  batch[0] = TF_AllocateTensor(TF_FLOAT, (int64_t[]){count, kSide, kSide, 1}, 4, count * kSide * kSide * sizeof(float));
  batch[1] = TF_AllocateTensor(TF_INT32, &count, 1, count * sizeof(int32_t));
  float* pixels = TF_TensorData(batch[0]);
  DrawShapes((int)count, pixels, TF_TensorData(batch[1]));
  for (int i = 0; i < dark * kSide * kSide; ++i) pixels[i] = 255 - pixels[i];
}

static int Score(TF_Session* session, int dark) {
  TF_Tensor* batch[2];
  TF_Tensor* scores = NULL;
  NewBatch(kTestBatch, dark, batch);
  RunnelRunSignature(session, NULL, NULL, batch, 1, NULL, &scores, 1, NULL, status);
  Check(status);
  const int percent = PercentRight(kTestBatch, TF_TensorData(scores), TF_TensorData(batch[1]));
  TF_DeleteTensor(scores);
  for (int i = 0; i < 2; ++i) TF_DeleteTensor(batch[i]);
  return percent;
}

static void Report(const char* when, TF_Session* session) {
  printf("%-6s light shapes: %3d%% right", when, Score(session, 0));
  printf(", dark shapes: %3d%% right\n", Score(session, kTestBatch));
}

int main(int argc, char** argv) {
  if (argc != 3) Stop("usage", "fine_tune MODEL_FOLDER FOLDER_FOR_THE_RESULT");
  status = TF_NewStatus();
  graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  Check(status);
  const RunnelSignature* signature = RunnelFindSignature(session, NULL, status);
  Check(status);
  Report("before", session);

  TF_OperationDescription* labels = Start("Placeholder", NULL, 0);
  TF_SetAttrType(labels, "dtype", TF_INT32);
  const TF_Output feeds[] = {signature->inputs[0].output, Finish(labels, status)};
  const TF_Operation* train = AddTraining(signature->outputs[0].output, feeds[1]);
  for (int step = 0; step < kSteps; ++step) {
    TF_Tensor* batch[2];
    NewBatch(kBatch, kBatch / 2, batch);
    TF_SessionRun(session, NULL, feeds, batch, 2, NULL, NULL, 0, &train, 1, NULL, status);
    Check(status);
    for (int i = 0; i < 2; ++i) TF_DeleteTensor(batch[i]);
  }
  Report("after", session);

  RunnelSaveModel(session, argv[2], NULL, 0, status);
  Check(status);
  printf("saved to %s\n", argv[2]);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
