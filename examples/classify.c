// Loads the demo's Keras SavedModel, and says what shape a 32x32 picture shows.
//
//   classify examples/demo_model examples/demo_model/sample.png

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "example.h"

// The tensors of the model's default signature.
static const char kInput[] = "serving_default_image";
static const char kOutput[] = "StatefulPartitionedCall_1";

static TF_Output Find(TF_Graph* graph, const char* name) {
  const TF_Output output = {TF_GraphOperationByName(graph, name), 0};
  if (output.oper == NULL) Stop(name, "the model has no such operation");
  return output;
}

static TF_Tensor* Run(TF_Session* session, TF_Output from, TF_Tensor* value, TF_Output to, TF_Status* status) {
  TF_Tensor* result = NULL;
  TF_SessionRun(session, NULL, &from, &value, 1, &to, &result, 1, NULL, 0, NULL, status);
  Check(status);
  return result;
}

// Adds operations to the graph that turn a file's name into a batch of one grey picture, and runs them.
static TF_Tensor* ReadPicture(TF_Graph* graph, TF_Session* session, const char* path, TF_Status* status) {
  TF_OperationDescription* op = TF_NewOperation(graph, "Placeholder", "picture/path");
  TF_SetAttrType(op, "dtype", TF_STRING);
  const TF_Output name = Finish(op, status);

  op = TF_NewOperation(graph, "ReadFile", "picture/file");
  TF_AddInput(op, name);
  TF_Output last = Finish(op, status);

  op = TF_NewOperation(graph, "DecodePng", "picture/pixels");
  TF_AddInput(op, last);
  TF_SetAttrInt(op, "channels", 1);
  last = Finish(op, status);

  op = TF_NewOperation(graph, "Cast", "picture/floats");
  TF_AddInput(op, last);
  TF_SetAttrType(op, "DstT", TF_FLOAT);
  last = Finish(op, status);

  op = TF_NewOperation(graph, "Pack", "picture/batch");
  TF_AddInputList(op, &last, 1);
  last = Finish(op, status);

  TF_Tensor* text = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(text));
  TF_StringCopy(TF_TensorData(text), path, strlen(path));
  TF_Tensor* picture = Run(session, name, text, last, status);
  TF_DeleteTensor(text);
  return picture;
}

static void PrintLabels(const char* model, const TF_Tensor* probabilities) {
  char path[4096];
  snprintf(path, sizeof path, "%s/labels.txt", model);
  FILE* labels = fopen(path, "r");
  if (labels == NULL) Stop(path, strerror(errno));
  const float* values = TF_TensorData(probabilities);
  char label[64];
  for (int64_t i = 0; i < TF_TensorElementCount(probabilities) && fscanf(labels, "%63s", label) == 1; ++i) {
    printf("%-8s %5.1f%%\n", label, 100 * values[i]);
  }
  fclose(labels);
}

int main(int argc, char** argv) {
  if (argc != 3) Stop("usage", "classify MODEL_FOLDER PICTURE");
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, argv[1], &tag, 1, graph, NULL, status);
  Check(status);

  TF_Tensor* picture = ReadPicture(graph, session, argv[2], status);
  TF_Tensor* probabilities = Run(session, Find(graph, kInput), picture, Find(graph, kOutput), status);
  PrintLabels(argv[1], probabilities);

  TF_DeleteTensor(probabilities);
  TF_DeleteTensor(picture);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
