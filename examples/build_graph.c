// Builds y = relu(x * w) with the C API, and runs it.

#include <stdio.h>
#include <string.h>

#include "example.h"

static TF_Tensor* Matrix(int64_t rows, int64_t columns, const float* values) {
  const int64_t dims[] = {rows, columns};
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, dims, 2, (size_t)(rows * columns) * sizeof(float));
  memcpy(TF_TensorData(tensor), values, TF_TensorByteSize(tensor));
  return tensor;
}

int main(void) {
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();

  TF_OperationDescription* op = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(op, "dtype", TF_FLOAT);
  TF_SetAttrShape(op, "shape", (const int64_t[]){-1, 2}, 2);
  const TF_Output x = Finish(op, status);

  TF_Tensor* weights = Matrix(2, 3, (const float[]){1, 2, -3, 4, 5, -6});
  op = TF_NewOperation(graph, "Const", "w");
  TF_SetAttrType(op, "dtype", TF_FLOAT);
  TF_SetAttrTensor(op, "value", weights, status);
  Check(status);
  const TF_Output w = Finish(op, status);

  op = TF_NewOperation(graph, "MatMul", "product");
  TF_AddInput(op, x);
  TF_AddInput(op, w);
  const TF_Output product = Finish(op, status);

  op = TF_NewOperation(graph, "Relu", "y");
  TF_AddInput(op, product);
  const TF_Output y = Finish(op, status);

  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = TF_NewSession(graph, options, status);
  Check(status);
  TF_Tensor* input = Matrix(1, 2, (const float[]){10, 1});
  TF_Tensor* output = NULL;
  TF_SessionRun(session, NULL, &x, &input, 1, &y, &output, 1, NULL, 0, NULL, status);
  Check(status);
  const float* values = TF_TensorData(output);
  printf("relu([10 1] * [[1 2 -3] [4 5 -6]]) = [%g %g %g]\n", values[0], values[1], values[2]);

  TF_DeleteTensor(output);
  TF_DeleteTensor(input);
  TF_DeleteTensor(weights);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
