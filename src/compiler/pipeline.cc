#include "compiler/pipeline.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <tuple>

#include "base/stack.h"
#include "compiler/cleanup.h"
#include "compiler/pass.h"

namespace runnel::ir {
namespace {

constinit const Pass* first_pass = nullptr;

// Each round settles one more level of branches that hand on variables or invariants; more is never worth the time.
constexpr int kMostRounds = 4;

bool IsListed(const char* variable, std::string_view pass) {
  const char* list = std::getenv(variable);
  return list != nullptr &&
         (std::string_view(list) == "all" || Format(",{},", list).find(Format(",{},", pass)) != std::string::npos);
}

void Inspect(const Program& program, std::string_view pass) {
  if (IsListed("RUNNEL_DUMP", pass)) std::fputs(Format("-- after {}\n{}", pass, ToText(program)).c_str(), stderr);
  if (std::getenv("RUNNEL_VERIFY") == nullptr) return;
  try {
    Verify(program);
  } catch (...) {
    RethrowWithContext(Format("after the pass {}", pass));
  }
}

// Returns false, with more in `volatility`, if it assumed too much and must start again.
bool Settle(Rewriter& rewriter, Volatility& volatility, std::vector<Assumption>& assumptions) {
  Program& program = rewriter.program();
  for (int round = 0; round < kMostRounds; ++round) {
    bool changed = RemoveInvariantArguments(program);
    if (!IsListed("RUNNEL_SKIP", "speculate"))
      changed = SpeculateVariables(rewriter, volatility, assumptions) || changed;
    if (round > 0 && !changed) break;
    const bool settled_branch = FoldConstants(rewriter);
    const std::vector<const Resource*> reshaped = ReshapedVariables(rewriter);
    volatility.shapes.insert(reshaped.begin(), reshaped.end());
    if (!reshaped.empty()) return false;
    RemoveUnused(program);
    if (!settled_branch) break;
  }
  Inspect(program, "fold");
  return true;
}

void RunPasses(Rewriter& rewriter) {
  for (const Pass* pass : Pass::All()) {
    if (IsListed("RUNNEL_SKIP", pass->name)) continue;
    const int values = rewriter.program().value_count();
    pass->run(rewriter);
    if (rewriter.program().value_count() != values) RemoveUnused(rewriter.program());
    Inspect(rewriter.program(), pass->name);
  }
  RemoveUnused(rewriter.program());
}

size_t LoopDepth(const Program& program) {
  size_t deepest = 0;
  for (std::vector<std::pair<const Region*, size_t>> pending = {{&program.body(), 0}}; !pending.empty();) {
    const auto [region, depth] = pending.back();
    pending.pop_back();
    deepest = std::max(deepest, depth);
    for (const Op* op = region->first; op != nullptr; op = op->next) {
      if (op->body != nullptr) pending.emplace_back(op->body, depth + 1);
    }
  }
  return deepest;
}

// Lets the next compilation go on from the constants that an interrupted one has folded.
void PinConstants(const Program& program, DerivedCache& cache) {
  for (const Value& value : program.values()) {
    if (value.holder != nullptr) cache.Pin(value.holder);
  }
}

void RequireKernels(const Program& program) {
  std::map<std::string_view, std::string_view> missing;
  for (const Op* op : program.Ops()) {
    if (op->kind == Op::Kind::kKernel && !op->record->has_kernel()) missing.emplace(op->type(), op->name);
  }
  std::string list;
  for (const auto& [op, node] : missing) list += Format("{}{} (node '{}')", list.empty() ? "" : ", ", op, node);
  if (!missing.empty())
    Fail(StatusCode::kUnimplemented, "Runnel has no kernel for these ops, which this run needs: {}", list);
}

}  // namespace

Pass::Pass(std::string_view name, Stage stage, void (*run)(Rewriter&)) noexcept
    : name(name), stage(stage), run(run), next_(first_pass) {
  first_pass = this;
}

std::vector<const Pass*> Pass::All() {
  std::vector<const Pass*> all;
  for (const Pass* pass = first_pass; pass != nullptr; pass = pass->next_) all.push_back(pass);
  std::sort(all.begin(), all.end(),
            [](const Pass* a, const Pass* b) { return std::tie(a->stage, a->name) < std::tie(b->stage, b->name); });
  return all;
}

Specialized Specialize(const Program& program, Span<const Shape> feed_shapes, bool optimize, Volatility volatility,
                       KernelEnvironment& environment) {
  // Copying, inference and planning all recurse into loops.
  RequireStackFor(LoopDepth(program), "loops");
  Inspect(program, "import");
  for (;;) {
    Specialized result{program.Clone(), {}};
    if (optimize) {
      for (size_t i = 0; i < feed_shapes.size(); ++i) result.program->body().arguments[i]->shape = feed_shapes[i];
      Rewriter rewriter(*result.program, environment);
      try {
        if (!Settle(rewriter, volatility, result.assumptions)) continue;
        RunPasses(rewriter);
      } catch (const StatusError& error) {
        const StatusCode code = error.status().code();
        if (code == StatusCode::kDeadlineExceeded || code == StatusCode::kCancelled)
          PinConstants(*result.program, environment.host.derived);
        throw;
      }
      environment.host.derived.UnpinAll();
    }
    RequireKernels(*result.program);
    Inspect(*result.program, "last");
    int64_t unused = 0;
    for (Value& value : result.program->values()) {
      if (value.uses.empty()) value.constant.reset();
      unused += value.uses.empty() ? 1 : 0;
    }
    // A session keeps many plans, and the passes usually leave a tenth of what they were given. For a huge program
    // the copy would take longer than many runs.
    constexpr int kLargestCompacted = 50000;
    if (const int count = result.program->value_count(); unused > count / 2 && count <= kLargestCompacted)
      result.program = result.program->Clone();
    return result;
  }
}

}  // namespace runnel::ir
