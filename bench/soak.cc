// soak [SECONDS]  Eight threads run one session with changing shapes while a ninth assigns its variable. Every answer
// is checked, and the resident memory is printed ten times. It fails on a wrong answer, or if memory grows after
// warm-up.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "tensorflow/c/c_api.h"

namespace {

constexpr int64_t kWidth = 96;
constexpr int kMostRows = 200;  // More shapes than a session keeps plans for.
constexpr int kLevels = 1000;   // Products with these are exact in a float.

using OwnedTensor = std::unique_ptr<TF_Tensor, void (*)(TF_Tensor*)>;

void Expect(bool holds, const char* otherwise) {
  if (holds) return;
  std::fprintf(stderr, "soak: %s\n", otherwise);
  std::_Exit(EXIT_FAILURE);
}

// A status that must be OK by the end of the statement.
class Checked {
 public:
  ~Checked() { Expect(TF_GetCode(status_.get()) == TF_OK, TF_Message(status_.get())); }
  operator TF_Status*() const { return status_.get(); }

 private:
  std::unique_ptr<TF_Status, void (*)(TF_Status*)> status_{TF_NewStatus(), TF_DeleteStatus};
};

OwnedTensor Filled(int64_t rows, float value) {
  const int64_t dims[] = {rows, kWidth};
  OwnedTensor tensor(TF_AllocateTensor(TF_FLOAT, dims, 2, rows * kWidth * sizeof(float)), TF_DeleteTensor);
  std::fill_n(static_cast<float*>(TF_TensorData(tensor.get())), rows * kWidth, value);
  return tensor;
}

// relu(x * weights), where all the weights are one number.
class Model {
 public:
  Model() {
    const TF_Output weights = Add("VarHandleOp", "weights", {});
    x_ = Add("Placeholder", "x", {});
    new_weights_ = Add("Placeholder", "new_weights", {});
    assign_ = Add("AssignVariableOp", "assign", {weights, new_weights_}).oper;
    y_ = Add("Relu", "y", {Add("MatMul", "product", {x_, Add("ReadVariableOp", "read", {weights})})});
    TF_SessionOptions* options = TF_NewSessionOptions();
    session_ = TF_NewSession(graph_, options, Checked());
    TF_DeleteSessionOptions(options);
  }
  ~Model() {
    TF_DeleteSession(session_, Checked());
    TF_DeleteGraph(graph_);
  }

  void Assign(int64_t step) const {
    const OwnedTensor value = Filled(kWidth, static_cast<float>(step % kLevels));
    TF_Tensor* fed = value.get();
    TF_SessionRun(session_, nullptr, &new_weights_, &fed, 1, nullptr, nullptr, 0, &assign_, 1, nullptr, Checked());
  }

  // The weight that the answer shows.
  int64_t Run(int64_t rows) const {
    const OwnedTensor x = Filled(rows, 1);
    TF_Tensor* fed = x.get();
    TF_Tensor* fetched = nullptr;
    TF_SessionRun(session_, nullptr, &x_, &fed, 1, &y_, &fetched, 1, nullptr, 0, nullptr, Checked());
    const OwnedTensor y(fetched, TF_DeleteTensor);
    const auto* values = static_cast<const float*>(TF_TensorData(fetched));
    const int64_t weight = static_cast<int64_t>(values[0]) / kWidth;
    Expect(TF_Dim(fetched, 0) == rows &&
               std::count(values, values + rows * kWidth, static_cast<float>(weight * kWidth)) == rows * kWidth,
           "an answer mixes two values of the variable");
    return weight;
  }

 private:
  TF_Output Add(const char* op, const char* name, std::initializer_list<TF_Output> inputs) {
    TF_OperationDescription* node = TF_NewOperation(graph_, op, name);
    for (const TF_Output& input : inputs) TF_AddInput(node, input);
    // An op ignores the attributes that it does not have.
    TF_SetAttrType(node, "dtype", TF_FLOAT);
    TF_SetAttrShape(node, "shape", nullptr, -1);
    return {TF_FinishOperation(node, Checked()), 0};
  }

  TF_Graph* graph_ = TF_NewGraph();
  TF_Session* session_;
  TF_Output x_, y_, new_weights_;
  const TF_Operation* assign_;
};

double ResidentMegabytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return static_cast<double>(resident * getpagesize()) / (1 << 20);
}

}  // namespace

int main(int argc, char** argv) {
  const std::chrono::duration<double> length(argc > 1 ? std::atof(argv[1]) : 300);
  const Model model;
  model.Assign(0);
  std::atomic<int64_t> assigned{0};
  std::atomic<int64_t> runs{0};
  std::vector<std::jthread> threads;
  threads.emplace_back([&](const std::stop_token& stop) {
    for (std::mt19937 random; !stop.stop_requested(); ++assigned) {
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 100));
      model.Assign(assigned + 1);
    }
  });
  for (int seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed](const std::stop_token& stop) {
      for (std::mt19937 random(seed); !stop.stop_requested(); ++runs) {
        const int64_t oldest = assigned;
        const int64_t weight = model.Run(static_cast<int64_t>(1 + random() % kMostRows));
        const int64_t step = oldest + (weight - oldest % kLevels + kLevels) % kLevels;
        Expect(step <= assigned + 1, "an answer comes from a stale value of the variable");
      }
    });
  }

  std::vector<double> megabytes;
  while (megabytes.size() < 10) {
    std::this_thread::sleep_for(length / 10);
    megabytes.push_back(ResidentMegabytes());
    std::printf("%12ld runs %8ld assignments %8.1f MB\n", runs.load(), assigned.load(), megabytes.back());
    std::fflush(stdout);
  }
  Expect(megabytes.back() <= 1.1 * *std::max_element(megabytes.begin(), megabytes.begin() + 3), "memory grows");
}
