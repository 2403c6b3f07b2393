// runnel bench. Each library is timed by the same worker, in a fresh process.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "cli/call.h"
#include "cli/elements.h"
#include "cli/example.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "cli/worker/protocol.h"

namespace runnel::cli {
namespace {

// Fields of ConfigProto.
constexpr int kIntraOpThreads = 2;
constexpr int kAllowSoftPlacement = 7;
constexpr int kGraphOptions = 10;

// As RunnelSetPrecision writes it, since the worker uses only TensorFlow's functions.
std::string PrecisionField(const std::string& precision) {
  constexpr int kRewriteOptions = 10;
  constexpr int kCustomOptimizers = 200;
  constexpr int kName = 1;
  if (precision.empty()) return "";
  const std::string optimizer = BytesField(kName, "runnel.precision=" + precision);
  return BytesField(kGraphOptions, BytesField(kRewriteOptions, BytesField(kCustomOptimizers, optimizer)));
}

// What the columns of a report are called, and its last sentence calls the first.
struct Titles {
  std::string ours = "Runnel";
  std::string theirs;
};

struct Percentile {
  const char* label;
  const char* key;
  double share;
};
constexpr Percentile kPercentiles[] = {
    {"fastest", "min", 0}, {"median", "p50", 0.5}, {"90th percentile", "p90", 0.9}, {"99th percentile", "p99", 0.99}};

RawTensor RawOf(const std::string& name, const Tensor& tensor) {
  const Dims& sizes = tensor.shape().dim_sizes();
  RawTensor raw{name, tensor.dtype(), {sizes.begin(), sizes.end()}};
  if (tensor.dtype() != DT_STRING) raw.data.emplace_back(tensor.tensor_data());
  for (int64_t i = 0; tensor.dtype() == DT_STRING && i < tensor.NumElements(); ++i)
    raw.data.emplace_back(tensor.base<tstring>()[i].view());
  return raw;
}

Tensor NumbersOf(const RawTensor& raw) {
  Tensor tensor(static_cast<DataType>(raw.dtype), TensorShape(raw.shape));
  raw.data[0].copy(tensor.base<char>(), tensor.TotalBytes());
  return tensor;
}

BenchJob JobOf(const Call& call, const Options& options) {
  const ModelSummary& summary = call.model().summary();
  BenchJob job{.op_libraries = options.op_libraries,
               .config = NumberField(kAllowSoftPlacement, 1) + NumberField(kIntraOpThreads, options.model.threads),
               .tags = summary.tags,
               .run = {.fetches = call.fetches(), .targets = options.targets},
               .seconds = options.seconds,
               .runs = options.runs};
  if (summary.format == ModelFormat::kSavedModel) job.folder = summary.path;
  if (job.folder.empty()) job.graph_def = call.model().SerializedGraphDef().value();
  for (const SetupRun& run : summary.setup) {
    job.setup.push_back({.targets = {run.target}});
    if (!run.feed.empty()) job.setup.back().feeds = {RawOf(run.feed, Tensor(run.text))};
  }
  for (const auto& [name, tensor] : call.feeds()) job.run.feeds.push_back(RawOf(name, tensor));
  return job;
}

std::string OwnLibrary() {
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(&ConvertModelFile), &found);
  return found.dli_fname;
}

std::string WorkerPath() {
  std::string program(PATH_MAX, '\0');
  program.resize(std::max<ssize_t>(readlink("/proc/self/exe", program.data(), program.size()), 0));
  return program.substr(0, program.rfind('/')) + "/../libexec/runnel-bench-worker";
}

BenchResult Measure(BenchJob& job, const std::string& library, const std::string& name, const std::string& advice) {
  job.library = library;
  std::string bytes;
  Put(job, bytes);
  BenchResult result;
  try {
    bytes = RunProgram({WorkerPath()}, bytes, "install Runnel again");
    std::string_view rest = bytes;
    Take(result, rest);
  } catch (const std::exception&) {
    result.error = CurrentMessage();
  }
  if (!result.error.empty()) Fail("{} cannot run the model: {}{}", name, result.error, advice);
  std::sort(result.latencies.begin(), result.latencies.end());
  return result;
}

double Latency(const BenchResult& result, double share) {
  return result.latencies[std::lround(share * static_cast<double>(result.latencies.size() - 1))];
}

struct Difference {
  double largest = 0;    // Infinite where the two cannot be compared as numbers.
  double magnitude = 0;  // Of the other library's largest value.
  std::string remark;
  double relative = largest;  // The length of the difference over that of the other library's finite values.
};

Difference Compare(const RawTensor& ours, const RawTensor& theirs) {
  if (ours.dtype != theirs.dtype || ours.shape != theirs.shape) {
    const auto describe = [](const RawTensor& raw) {
      return TypeAndShape(static_cast<DataType>(raw.dtype), TensorShape(raw.shape));
    };
    return {INFINITY, 0, fmt::format("{} here, {} there", describe(ours), describe(theirs))};
  }
  if (ours.dtype == DT_STRING)
    return ours.data == theirs.data ? Difference{0, 0, "the same strings"} : Difference{INFINITY, 0, "other strings"};
  const Tensor a = NumbersOf(ours);
  const Tensor b = NumbersOf(theirs);
  Difference difference;
  double squared_length = 0;
  double squared_distance = 0;
  for (int64_t i = 0; i < CountNumbers(a); ++i) {
    const Number x = NumberAt(a, i);
    const Number y = NumberAt(b, i);
    if (std::isfinite(y)) difference.magnitude = std::max<double>(difference.magnitude, std::abs(y));
    if (std::isfinite(y)) squared_length += static_cast<double>(y * y);
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    const auto distance = static_cast<double>(std::fmin(std::abs(x - y), INFINITY));
    difference.largest = std::max(difference.largest, distance);
    squared_distance += distance * distance;
  }
  if (squared_distance > 0) difference.relative = std::sqrt(squared_distance / squared_length);
  difference.remark =
      fmt::format("in values up to {:.3g}; relative error {:.2g}", difference.magnitude, difference.relative);
  return difference;
}

Json::Object JsonOf(const BenchResult& result) {
  Json::Object latency;
  for (const Percentile& percentile : kPercentiles)
    latency.emplace_back(percentile.key, Latency(result, percentile.share));
  return {{"version", result.version},
          {"first_result_seconds", result.first_result},
          {"latency_seconds", latency},
          {"runs", result.latencies.size()},
          {"peak_memory_bytes", result.peak_bytes}};
}

void PrintAsJson(const std::vector<BenchResult>& results, const std::vector<TensorSpec>& outputs) {
  Json::Object report = {{"runnel", JsonOf(results[0])}};
  if (results.size() > 1) {
    Json::Object differences;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Difference difference = Compare(results[0].outputs[i], results[1].outputs[i]);
      differences.emplace_back(outputs[i].name, Json::Object{{"largest_difference", difference.largest},
                                                             {"largest_value", difference.magnitude},
                                                             {"relative_error", difference.relative}});
    }
    report.insert(report.end(), {{"against", JsonOf(results[1])},
                                 {"speed_ratio", Latency(results[1], 0.5) / Latency(results[0], 0.5)},
                                 {"outputs", differences}});
  }
  PrintJson(report);
}

void PrintAsText(const std::vector<BenchResult>& results, const std::vector<TensorSpec>& outputs,
                 const Titles& titles) {
  const bool compared = results.size() > 1;
  Table table = {{"", titles.ours}};
  if (compared) table[0].insert(table[0].end(), {titles.theirs, "ratio"});
  const auto add = [&](const char* label, std::string (*text)(double), auto measure) {
    table.push_back({label});
    for (const BenchResult& result : results) table.back().push_back(text(measure(result)));
    if (compared) table.back().push_back(fmt::format("{:.2f}x", measure(results[1]) / measure(results[0])));
  };
  add("first result", SecondsText, [](const BenchResult& result) { return result.first_result; });
  for (const Percentile& percentile : kPercentiles)
    add(percentile.label, SecondsText, [&](const BenchResult& result) { return Latency(result, percentile.share); });
  add("peak memory", BytesText, [](const BenchResult& result) { return static_cast<double>(result.peak_bytes); });
  table.push_back({"runs"});
  for (const BenchResult& result : results) table.back().push_back(std::to_string(result.latencies.size()));
  PrintTable(table, "lrrr");
  if (!compared) return;

  Print("\n");
  PrintHeading("Largest difference in each output");
  table.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Difference difference = Compare(results[0].outputs[i], results[1].outputs[i]);
    table.push_back({outputs[i].name, fmt::format("{:.3g}", difference.largest), difference.remark});
  }
  PrintTable(table, "lr");
  Print("\n");
  PrintLine(fmt::format("At the median, {} is {:.2f} times as fast.", titles.ours,
                        Latency(results[1], 0.5) / Latency(results[0], 0.5)));
}

}  // namespace

void Bench(const Options& options) {
  Call call(options);
  call.MakeUpInputs();
  BenchJob job = JobOf(call, options);
  const std::string config = job.config;
  const std::string& precision = options.model.precision;
  const bool is_reduced = !precision.empty() && precision != "full";
  job.config = config + PrecisionField(precision);
  std::vector<BenchResult> results = {Measure(job, OwnLibrary(), "Runnel", call.Advice())};
  Titles titles;
  if (is_reduced) titles.ours += " with " + precision;
  if (!options.against.empty()) {
    // A bare file name would be looked for among the system's libraries.
    const std::string other = (options.against.find('/') == std::string::npos ? "./" : "") + options.against;
    job.config = config;
    results.push_back(Measure(job, other, "'" + options.against + "'", ""));
    titles.theirs = "libtensorflow " + results[1].version;
  } else if (is_reduced) {
    job.config = config + PrecisionField("full");
    results.push_back(Measure(job, OwnLibrary(), "Runnel", call.Advice()));
    titles.theirs = "full precision";
  }
  if (options.json) return PrintAsJson(results, call.signature().outputs);
  PrintAsText(results, call.signature().outputs, titles);
}

}  // namespace runnel::cli
