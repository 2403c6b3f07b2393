#include "gradients/gradients.h"

#include <algorithm>

#include "api/c/graph.h"

namespace runnel::capi {
namespace {

std::vector<OutputTensor> OutputsOf(const TF_Graph& graph, const TF_Output* outputs, int count, const char* what) {
  std::vector<OutputTensor> tensors;
  for (const TF_Output& output : Array(outputs, count, what)) tensors.push_back(graph.OutputOf(output));
  return tensors;
}

}  // namespace
}  // namespace runnel::capi

using namespace runnel;
using namespace runnel::capi;

void TF_AddGradients(TF_Graph* g, TF_Output* y, int ny, TF_Output* x, int nx, TF_Output* dx, TF_Status* status,
                     TF_Output* dy) {
  TF_AddGradientsWithPrefix(g, nullptr, y, ny, x, nx, dx, status, dy);
}

void TF_AddGradientsWithPrefix(TF_Graph* g, const char* prefix, TF_Output* y, int ny, TF_Output* x, int nx,
                               TF_Output* dx, TF_Status* status, TF_Output* dy) {
  WithGraph(g, status, [&] {
    const Span<TF_Output> results = Array(dy, nx, "gradients");
    const GradientRequest request = {.ys = OutputsOf(*g, y, ny, "outputs"),
                                     .xs = OutputsOf(*g, x, nx, "inputs"),
                                     .seeds = OutputsOf(*g, dx, dx != nullptr ? ny : 0, "initial gradients"),
                                     .prefix = UnusedPrefix(g->graph, prefix != nullptr ? prefix : "gradients")};
    Require(prefix == nullptr || request.prefix == prefix,
            "the prefix '{}' is already used by a node of the graph; choose another", TextOrEmpty(prefix));
    std::ranges::transform(AddGradients(g->graph, request), results.begin(), [](const OutputTensor& gradient) {
      return gradient.node != nullptr ? ToC(gradient) : TF_Output{nullptr, -1};
    });
  });
}
