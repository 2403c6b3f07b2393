#pragma once

// These tests are written as a TensorFlow program would be, against the headers at TensorFlow's paths.

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tensorflow/core/framework/tensor.h"

#define ASSERT_OK(...) ASSERT_EQ((__VA_ARGS__), ::tensorflow::OkStatus())
#define EXPECT_CODE(name, ...) EXPECT_EQ((__VA_ARGS__).code(), ::tensorflow::error::name)

namespace tensorflow {

// "float[2] 1 2".
inline std::string Text(const Tensor& tensor) {
  const std::string values = tensor.Reshaped({tensor.NumElements()}).SummarizeValue(100);
  return DataTypeString(tensor.dtype()) + tensor.shape().DebugString() + (values.empty() ? "" : " ") + values;
}

// The results of a run, or the name of its error.
inline std::string Text(const Status& status, const std::vector<Tensor>& results) {
  if (!status.ok()) return StatusCodeToString(status.code());
  std::vector<std::string> texts;
  for (const Tensor& result : results) texts.push_back(Text(result));
  return str_util::Join(texts, "; ");
}

}  // namespace tensorflow
