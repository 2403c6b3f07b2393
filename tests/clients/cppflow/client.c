// The calls that the header-only cppflow makes to fill a tensor, ask for its shape and print it.

#include <string.h>

#include "example.h"
#include "tensorflow/c/eager/c_api.h"

static TF_Status* status;
static TFE_Context* context;

// cppflow moves its values into memory from TF_AllocateTensor bit by bit, strings included.
static TFE_TensorHandle* Handle(TF_DataType type, const int64_t* dims, int rank, const void* data, size_t bytes) {
  TF_Tensor* tensor = TF_AllocateTensor(type, dims, rank, bytes);
  memcpy(TF_TensorData(tensor), data, bytes);
  TFE_TensorHandle* handle = TFE_NewTensorHandle(tensor, status);
  Check(status);
  TF_DeleteTensor(tensor);
  return handle;
}

static TFE_Op* Start(const char* name) {
  TFE_Op* op = TFE_NewOp(context, name, status);
  Check(status);
  return op;
}

static TFE_TensorHandle* Execute(TFE_Op* op) {
  Check(status);
  TFE_TensorHandle* result = NULL;
  int count = 1;
  TFE_Execute(op, &result, &count, status);
  Check(status);
  TFE_DeleteOp(op);
  return result;
}

static void ExpectPrints(TFE_TensorHandle* handle, const char* expected) {
  TFE_Op* op = Start("StringFormat");
  TFE_OpAddInputList(op, &handle, 1, status);
  TFE_OpSetAttrString(op, "template", "%s", 2);
  TFE_OpSetAttrString(op, "placeholder", "%s", 2);
  TFE_OpSetAttrInt(op, "summarize", 3);
  TF_Tensor* tensor = TFE_TensorHandleResolve(Execute(op), status);
  Check(status);
  const char* text = TF_TString_GetDataPointer(TF_TensorData(tensor));
  if (strcmp(text, expected) != 0) Stop(expected, text);
}

int main(void) {
  status = TF_NewStatus();
  context = TFE_NewContext(TFE_NewContextOptions(), status);
  Check(status);

  TFE_Op* op = Start("Fill");
  TFE_OpAddInput(op, Handle(TF_INT32, (const int64_t[]){2}, 1, (const int32_t[]){2, 3}, 8), status);
  TFE_OpAddInput(op, Handle(TF_FLOAT, NULL, 0, &(const float){1.5f}, 4), status);
  TFE_OpSetAttrType(op, "index_type", TF_INT32);
  TFE_TensorHandle* filled = Execute(op);
  ExpectPrints(filled, "[[1.5 1.5 1.5]\n [1.5 1.5 1.5]]");

  op = Start("Shape");
  TFE_OpAddInput(op, filled, status);
  TFE_OpSetAttrType(op, "out_type", TF_INT64);
  ExpectPrints(Execute(op), "[2 3]");

#ifndef TENSORFLOW_C_TF_TSTRING_H_
#error cppflow chooses its layout of strings by this macro.
#endif
  const char long_text[] = "too long to lie inside its TF_TString";
  TF_TString text;
  TF_TString_Init(&text);
  TF_TString_Copy(&text, long_text, strlen(long_text));
  ExpectPrints(Handle(TF_STRING, NULL, 0, &text, sizeof text), "\"too long to lie inside its TF_TString\"");
  puts("cppflow: Fill, Shape and StringFormat run eagerly");
  return 0;
}
