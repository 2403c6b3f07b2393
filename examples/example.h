#pragma once

// What the C examples share.

#include <stdio.h>
#include <stdlib.h>

#include "tensorflow/c/c_api.h"

static inline void Stop(const char* what, const char* why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(EXIT_FAILURE);
}

static inline void Check(const TF_Status* status) {
  if (TF_GetCode(status) != TF_OK) Stop("error", TF_Message(status));
}

// Adds the operation to its graph, and returns its first output.
static inline TF_Output Finish(TF_OperationDescription* op, TF_Status* status) {
  const TF_Output output = {TF_FinishOperation(op, status), 0};
  Check(status);
  return output;
}
