// Times one small eager op as a binding calls it: make the op, give it inputs, execute it, delete it and its result.
// It uses only TensorFlow's API, so LD_LIBRARY_PATH decides which library is measured. Prints nanoseconds a call.

#define _POSIX_C_SOURCE 199309L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorflow/c/eager/c_api.h"

enum { kCalls = 5000, kRounds = 15 };

static TF_Status* status;

static void Check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "eager_bench: %s\n", TF_Message(status));
  exit(1);
}

static double Nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int Ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

static TFE_TensorHandle* Call(TFE_Context* context, const char* name, TFE_TensorHandle* input, int inputs) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  Check();
  for (int i = 0; i < inputs; ++i) TFE_OpAddInput(op, input, status);
  TFE_TensorHandle* result = NULL;
  int count = 1;
  TFE_Execute(op, &result, &count, status);
  Check();
  TFE_DeleteOp(op);
  return result;
}

// Prints the median of the rounds, once the op has given `first` as its first element.
static void Measure(TFE_Context* context, const char* name, TFE_TensorHandle* input, int inputs, float first) {
  TFE_TensorHandle* sample = Call(context, name, input, inputs);
  TF_Tensor* value = TFE_TensorHandleResolve(sample, status);
  Check();
  if (*(const float*)TF_TensorData(value) != first) TF_SetStatus(status, TF_INTERNAL, "a result is wrong");
  Check();
  TF_DeleteTensor(value);
  TFE_DeleteTensorHandle(sample);

  double rounds[kRounds];
  for (int round = 0; round < kRounds; ++round) {
    const double start = Nanoseconds();
    for (int i = 0; i < kCalls; ++i) TFE_DeleteTensorHandle(Call(context, name, input, inputs));
    rounds[round] = (Nanoseconds() - start) / kCalls;
  }
  qsort(rounds, kRounds, sizeof *rounds, Ascending);
  printf("%-8s %6.0f ns\n", name, rounds[kRounds / 2]);
}

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions* options = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(options, status);
  Check();
  const float elements[] = {1, 2, 3, 4};
  TF_Tensor* matrix = TF_AllocateTensor(TF_FLOAT, (const int64_t[]){2, 2}, 2, sizeof elements);
  memcpy(TF_TensorData(matrix), elements, sizeof elements);
  TFE_TensorHandle* input = TFE_NewTensorHandle(matrix, status);
  Check();

  Measure(context, "Identity", input, 1, 1);
  Measure(context, "Relu", input, 1, 1);
  Measure(context, "AddV2", input, 2, 2);
  Measure(context, "MatMul", input, 2, 7);

  TFE_DeleteTensorHandle(input);
  TF_DeleteTensor(matrix);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
  TF_DeleteStatus(status);
  return 0;
}
