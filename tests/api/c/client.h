#pragma once

// Owning wrappers of the C API, which keep the tests short.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/proto_io.h"
#include "runnel/c_extensions.h"
#include "runnel/proto/graph.pb.h"
#include "runnel/tensor_id.h"

namespace runnel::test {

template <auto kDelete>
struct Deleter {
  template <class T>
  void operator()(T* object) const {
    kDelete(object);
  }
};

// Converts to the pointer, so that it can be passed to the API as it is.
template <class T, auto kDelete>
struct Owned : std::unique_ptr<T, Deleter<kDelete>> {
  Owned(T* object = nullptr) : std::unique_ptr<T, Deleter<kDelete>>(object) {}
  operator T*() const { return this->get(); }
};

inline void DeleteSession(TF_Session* session) { TF_DeleteSession(session, nullptr); }

using CBuffer = Owned<TF_Buffer, TF_DeleteBuffer>;
using CFunction = Owned<TF_Function, TF_DeleteFunction>;
using CSession = Owned<TF_Session, DeleteSession>;
using CTensor = Owned<TF_Tensor, TF_DeleteTensor>;
using Floats = std::vector<float>;

inline CTensor FloatTensor(const Floats& values, bool is_scalar = false) {
  const int64_t size = std::ssize(values);
  TF_Tensor* tensor = TF_AllocateTensor(TF_FLOAT, &size, is_scalar ? 0 : 1, size * sizeof(float));
  std::copy(values.begin(), values.end(), static_cast<float*>(TF_TensorData(tensor)));
  return tensor;
}

inline Floats FloatsOf(const TF_Tensor* tensor) {
  const auto* first = static_cast<const float*>(TF_TensorData(tensor));
  return {first, first + TF_TensorElementCount(tensor)};
}

template <class Message>
Message FromText(std::string_view text) {
  Message message;
  ParseTextProto(text, message, "the test");
  return message;
}

template <class Message>
Message FromBuffer(const TF_Buffer* buffer) {
  Message message;
  EXPECT_TRUE(message.ParseFromArray(buffer->data, static_cast<int>(buffer->length)));
  return message;
}

inline CBuffer BufferOf(const google::protobuf::MessageLite& message) {
  const std::string bytes = Serialize(message);
  return TF_NewBufferFromString(bytes.data(), bytes.size());
}

// A status, a graph and, once something is run, a session.
class CApiTest : public testing::Test {
 protected:
  // Whether the last call ended with this code, and a message that has `words`.
  testing::AssertionResult Gave(TF_Code code, std::string_view words = "") const {
    const std::string_view message = TF_Message(status);
    if (TF_GetCode(status) == code && message.find(words) != message.npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "code " << TF_GetCode(status) << ": " << message;
  }

  void Import(std::string_view text) {
    TF_GraphImportGraphDef(graph, BufferOf(FromText<GraphDef>(text)), nullptr, status);
    ASSERT_TRUE(Gave(TF_OK));
  }

  TF_Output Find(std::string_view tensor) const {
    const TensorId id = ParseTensorName(tensor);
    return {TF_GraphOperationByName(graph, std::string(id.node()).c_str()), id.index()};
  }

  TF_Output Add(TF_Graph* to, const char* op, const char* name, const std::vector<TF_Output>& inputs = {}) {
    TF_OperationDescription* description = TF_NewOperation(to, op, name);
    for (const TF_Output& input : inputs) TF_AddInput(description, input);
    if (op == std::string_view("Placeholder") || op == std::string_view("ReadVariableOp"))
      TF_SetAttrType(description, "dtype", TF_FLOAT);
    return {TF_FinishOperation(description, status), 0};
  }

  TF_Output Constant(TF_Graph* to, const char* name, float value) {
    TF_OperationDescription* description = TF_NewOperation(to, "Const", name);
    TF_SetAttrType(description, "dtype", TF_FLOAT);
    TF_SetAttrTensor(description, "value", FloatTensor({value}, true), status);
    return {TF_FinishOperation(description, status), 0};
  }

  TF_Session* Session() {
    if (session == nullptr) session = TF_NewSession(graph, options, status);
    return session;
  }

  // Fetches a tensor or, for "^node", runs a node. Feeds "x" unless there are no values. Empty after a failure.
  Floats Run(std::string_view tensor, const Floats& x = {}, const RunnelCancellation* cancellation = nullptr) {
    const TF_Output feed = Find("x");
    const TF_Output fetch = Find(tensor);
    const CTensor value = FloatTensor(x, x.size() == 1);
    TF_Tensor* const values[] = {value};
    TF_Tensor* result = nullptr;
    const int targets = fetch.index < 0 ? 1 : 0;
    RunnelSessionRun(Session(), nullptr, &feed, values, x.empty() ? 0 : 1, &fetch, &result, 1 - targets, &fetch.oper,
                     targets, nullptr, cancellation, status);
    return FloatsOf(CTensor(result));
  }

  const Owned<TF_Status, TF_DeleteStatus> status = TF_NewStatus();
  const Owned<TF_SessionOptions, TF_DeleteSessionOptions> options = TF_NewSessionOptions();
  Owned<TF_Graph, TF_DeleteGraph> graph = TF_NewGraph();
  CSession session;
};

}  // namespace runnel::test
