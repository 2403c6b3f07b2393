// runnel profile.

#include <algorithm>
#include <chrono>
#include <map>

#include "cli/call.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

constexpr int64_t kDefaultTop = 20;
constexpr int64_t kMostRuns = 1000;
constexpr int kWarmUpRuns = 2;
constexpr size_t kLongestNodeList = 80;

// A step, or all the steps of one op, as an average over the runs.
struct Total {
  ModelStep step;
  double calls = 0;
  double seconds = 0;
  double flops = 0;
};

template <class Key>
std::vector<Total> SlowestFirst(const std::map<Key, Total>& totals) {
  std::vector<Total> sorted;
  for (const auto& [key, total] : totals) sorted.push_back(total);
  std::stable_sort(sorted.begin(), sorted.end(), [](const Total& a, const Total& b) { return a.seconds > b.seconds; });
  return sorted;
}

struct Measurements {
  int64_t runs = 0;
  double seconds = 0;
  std::vector<Total> steps;
  std::vector<Total> ops;
  std::vector<ModelStep> last_run;
};

Measurements Measure(const Call& call, const Options& options) {
  for (int i = 0; i < kWarmUpRuns; ++i) call.Run();
  Measurements measured;
  std::map<std::pair<int, std::string>, Total> steps;
  std::map<std::string, Total> ops;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(options.seconds);
  do {
    call.Run({}, &measured.last_run);
    ++measured.runs;
    for (const ModelStep& step : measured.last_run) {
      for (Total* total : {&steps[{step.index, step.name}], &ops[step.op]}) {
        if (total->calls++ == 0) total->step = step;
        total->seconds += step.seconds;
        total->flops += step.flops;
      }
    }
  } while (options.runs > 0 ? measured.runs < options.runs
                            : measured.runs < kMostRuns && std::chrono::steady_clock::now() < end);
  measured.steps = SlowestFirst(steps);
  measured.ops = SlowestFirst(ops);
  for (std::vector<Total>* totals : {&measured.steps, &measured.ops}) {
    for (Total& total : *totals) {
      for (double* sum : {&total.calls, &total.seconds, &total.flops}) *sum /= static_cast<double>(measured.runs);
    }
  }
  for (const Total& total : measured.ops) measured.seconds += total.seconds;
  return measured;
}

std::vector<std::string> NodesOf(const ModelStep& step) {
  std::vector<std::string> nodes = {step.name};
  nodes.insert(nodes.end(), step.fused_nodes.begin(), step.fused_nodes.end());
  return nodes;
}

// The scope that the nodes share is written once, and those that go beyond `width` are only counted.
std::string NodesText(const ModelStep& step, size_t width) {
  std::vector<std::string> nodes = NodesOf(step);
  std::transform(nodes.begin(), nodes.end(), nodes.begin(), WithoutCalls);
  if (nodes.size() == 1) return nodes[0];
  const std::string scope = SharedScope(nodes);
  std::string text = scope + "{" + nodes[0].substr(scope.size());
  for (size_t i = 1; i < nodes.size(); ++i) {
    if (text.size() + nodes[i].size() - scope.size() > width)
      return fmt::format("{}, {} more}}", text, nodes.size() - i);
    text += ", " + nodes[i].substr(scope.size());
  }
  return text + "}";
}

// The Trace Event Format, which Perfetto and chrome://tracing read. Its times are in microseconds.
std::string TraceOf(const std::vector<ModelStep>& steps) {
  Json::Array events;
  for (const ModelStep& step : steps) {
    const Json::Object details = {{"nodes", NodesOf(step)},
                                  {"outputs", Json::Array(step.output_shapes.begin(), step.output_shapes.end())},
                                  {"flops", step.flops}};
    events.emplace_back(Json::Object{{"name", step.op + " " + step.name},
                                     {"cat", step.op},
                                     {"ph", "X"},
                                     {"pid", 1},
                                     {"tid", 1},
                                     {"ts", step.start * 1e6},
                                     {"dur", step.seconds * 1e6},
                                     {"args", details}});
  }
  return Json(Json::Object{{"traceEvents", events}}).text() + "\n";
}

double Gigaflops(const Total& total) { return total.seconds > 0 ? total.flops / total.seconds / 1e9 : 0; }

Json JsonOf(const std::vector<Total>& totals, bool with_nodes) {
  Json::Array items;
  for (const Total& total : totals) {
    Json::Object item = {{"op", total.step.op},
                         {"seconds", total.seconds},
                         {"calls", total.calls},
                         {"flops", total.flops},
                         {"gflops_per_second", Gigaflops(total)}};
    const auto& shapes = total.step.output_shapes;
    if (with_nodes)
      item.insert(item.end(), {{"nodes", NodesOf(total.step)}, {"outputs", Json::Array(shapes.begin(), shapes.end())}});
    items.emplace_back(item);
  }
  return items;
}

void PrintTotals(const std::vector<Total>& totals, double seconds, bool with_nodes, const Options& options) {
  Table table = {{"time", "share", "calls", "GFLOP/s", "op"}};
  if (with_nodes) table[0].insert(table[0].end(), {"output", "nodes"});
  const size_t shown =
      options.all ? totals.size() : std::min<size_t>(totals.size(), options.top > 0 ? options.top : kDefaultTop);
  for (const Total& total : Span<const Total>(totals.data(), shown)) {
    table.push_back({SecondsText(total.seconds),
                     fmt::format("{:.1f}%", seconds > 0 ? 100 * total.seconds / seconds : 0),
                     fmt::format("{:.0f}", total.calls), total.flops > 0 ? fmt::format("{:.1f}", Gigaflops(total)) : "",
                     total.step.op});
    if (!with_nodes) continue;
    table.back().push_back(total.step.output_shapes.empty() ? "" : ShapeText(total.step.output_shapes[0]));
    table.back().push_back(NodesText(total.step, options.all ? SIZE_MAX : kLongestNodeList));
  }
  PrintTable(table, "rrrr");
  if (shown < totals.size()) PrintLine(fmt::format("  ({} more with --all)", totals.size() - shown));
}

}  // namespace

void Profile(const Options& options) {
  Call call(options);
  RefuseToOverwrite(options.trace, call.files());
  call.MakeUpInputs();
  const Measurements measured = Measure(call, options);
  if (!options.trace.empty()) {
    WriteFile(options.trace, TraceOf(measured.last_run));
    Note(fmt::format("Wrote the last run to {}, which ui.perfetto.dev opens.", options.trace));
  }
  if (options.json) {
    return PrintJson(Json::Object{{"runs", measured.runs},
                                  {"seconds", measured.seconds},
                                  {"steps", JsonOf(measured.steps, true)},
                                  {"ops", JsonOf(measured.ops, false)}});
  }
  PrintHeading(fmt::format("{} in {}, as the mean of {}", SecondsText(measured.seconds),
                           Counted(std::ssize(measured.steps), "step"), Counted(measured.runs, "run")));
  PrintTotals(measured.steps, measured.seconds, true, options);
  Print("\n");
  PrintHeading("By op");
  PrintTotals(measured.ops, measured.seconds, false, options);
}

}  // namespace runnel::cli
