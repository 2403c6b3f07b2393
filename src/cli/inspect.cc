// runnel inspect.

#include <algorithm>

#include "cli/call.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

// Without --all, a longer list is cut short.
constexpr size_t kMostListed = 12;
constexpr size_t kLineWidth = 100;

std::string FormatName(ModelFormat format) {
  constexpr const char* kNames[] = {"SavedModel", "GraphDef", "MetaGraph", "checkpoint", "TF-Hub module"};
  return kNames[static_cast<int>(format)];
}

double ElementsOf(const TensorSpec& variable) {
  return static_cast<double>(std::max<int64_t>(variable.shape.num_elements(), 0));
}
double BytesOf(const TensorSpec& variable) { return ElementsOf(variable) * DataTypeSize(variable.dtype); }

double Total(const std::vector<TensorSpec>& variables, double (*measure)(const TensorSpec&)) {
  double total = 0;
  for (const TensorSpec& variable : variables) total += measure(variable);
  return total;
}

Json JsonOf(const ModelSummary& summary) {
  Json::Object signatures;
  Json likely;
  for (const ModelSignature& signature : summary.signatures) {
    const Json described = Json::Object{{"method", signature.method},
                                        {"inputs", signature.inputs},
                                        {"outputs", signature.outputs},
                                        {"features", signature.features},
                                        {"unsupported_ops", signature.unsupported_ops}};
    if (signature.name.empty()) likely = described;
    if (!signature.name.empty()) signatures.emplace_back(signature.name, described);
  }
  return Json::Object{{"path", summary.path},
                      {"format", FormatName(summary.format)},
                      {"encoding", summary.is_text ? "text" : "binary"},
                      {"producer", summary.producer.empty() ? Json() : summary.producer},
                      {"graph_version", summary.graph_version},
                      {"tags", summary.tags},
                      {"tag_sets", Json::Array(summary.tag_sets.begin(), summary.tag_sets.end())},
                      {"checkpoint", summary.checkpoint.empty() ? Json() : summary.checkpoint},
                      {"signatures", signatures},
                      {"likely_signature", likely},
                      {"functions", summary.functions},
                      {"ops", Json::Object(summary.op_counts.begin(), summary.op_counts.end())},
                      {"unsupported_ops", summary.unsupported_ops},
                      {"variables", summary.variables},
                      {"variable_bytes", static_cast<uint64_t>(std::min(Total(summary.variables, BytesOf), 0x1p63))},
                      {"constant_bytes", summary.constant_bytes}};
}

void PrintOverview(const ModelSummary& summary) {
  PrintHeading(summary.path);
  Table table = {{"format", FormatName(summary.format) + (summary.is_text ? ", text" : "")}};
  if (summary.format != ModelFormat::kCheckpoint) {
    const std::string version = fmt::format("graph version {}", summary.graph_version);
    table.push_back(
        {"producer", summary.producer.empty() ? version : fmt::format("TensorFlow {}, {}", summary.producer, version)});
    if (!summary.checkpoint.empty()) table.push_back({"checkpoint", summary.checkpoint});
  }
  for (const std::vector<std::string>& tags : summary.tag_sets) {
    table.push_back(
        {"tags", (tags.empty() ? "(none)" : Join(tags, ",")) + (tags == summary.tags ? "" : " (shown with --tags)")});
  }
  PrintTable(table);
}

void AddSpecs(const char* role, const std::vector<TensorSpec>& specs, size_t limit, Table& table) {
  for (size_t i = 0; i < std::min(specs.size(), limit); ++i) {
    const TensorSpec& spec = specs[i];
    table.push_back(
        {role, spec.name, TypeName(spec.dtype), ShapeText(spec.shape), spec.tensor, spec.optional ? "optional" : ""});
  }
  if (specs.size() > limit) table.push_back({role, fmt::format("({} more with --all)", specs.size() - limit)});
}

void PrintSignature(const ModelSignature& signature, const ModelSignature* previous, bool all) {
  Print("\n");
  PrintHeading(signature.name.empty() ? "Likely inputs and outputs" : "Signature " + signature.name);
  Table table;
  AddSpecs("input", signature.inputs, SIZE_MAX, table);
  if (previous != nullptr && signature.features.size() > 1 &&
      Json(previous->features).text() == Json(signature.features).text()) {
    table.push_back({"feature", "(as above)"});
  } else {
    AddSpecs("feature", signature.features, SIZE_MAX, table);
  }
  AddSpecs("output", signature.outputs, all || !signature.name.empty() ? SIZE_MAX : kMostListed, table);
  PrintTable(table);
  if (signature.outputs.empty()) PrintLine("  no outputs");
  if (!signature.unsupported_ops.empty()) PrintLine("  cannot run, as it needs " + Join(signature.unsupported_ops));
}

void PrintOps(const ModelSummary& summary) {
  std::vector<std::pair<int64_t, std::string>> counts;
  int64_t nodes = 0;
  for (const auto& [op, count] : summary.op_counts) {
    counts.emplace_back(-count, op);
    nodes += count;
  }
  std::sort(counts.begin(), counts.end());
  Print("\n");
  PrintHeading(fmt::format("Ops: {}, {}, {} of constants", Counted(nodes, "node"),
                           Counted(summary.functions, "function"),
                           BytesText(static_cast<double>(summary.constant_bytes))));
  std::string line;
  for (const auto& [count, op] : counts) {
    const std::string item = fmt::format("{} {}", op, -count);
    if (!line.empty() && line.size() + item.size() > kLineWidth) PrintLine(std::exchange(line, "") + ",");
    line += (line.empty() ? "  " : ", ") + item;
  }
  PrintLine(line);
  if (summary.unsupported_ops.empty()) return PrintLine("  Runnel can run all of these.");
  const bool needed = std::any_of(summary.signatures.begin(), summary.signatures.end(),
                                  [](const ModelSignature& signature) { return !signature.unsupported_ops.empty(); });
  PrintLine(fmt::format("  Runnel cannot run {}{}.", Join(summary.unsupported_ops),
                        needed ? "" : ", which none of the outputs above needs"));
}

void PrintVariables(std::vector<TensorSpec> variables, bool all) {
  Print("\n");
  if (variables.empty()) return PrintHeading("Variables: none");
  PrintHeading(fmt::format("Variables: {} with {:.0f} values, {}", variables.size(), Total(variables, ElementsOf),
                           BytesText(Total(variables, BytesOf))));
  const size_t hidden = all ? 0 : variables.size() - std::min(variables.size(), kMostListed);
  if (hidden > 0)
    std::stable_sort(variables.begin(), variables.end(),
                     [](const TensorSpec& a, const TensorSpec& b) { return BytesOf(a) > BytesOf(b); });
  Table table;
  for (size_t i = 0; i + hidden < variables.size(); ++i) {
    // Every name in a checkpoint of TensorFlow 2 has this ending.
    const std::string name = variables[i].name.substr(0, variables[i].name.rfind("/.ATTRIBUTES/VARIABLE_VALUE"));
    table.push_back(
        {name, TypeName(variables[i].dtype), ShapeText(variables[i].shape), BytesText(BytesOf(variables[i]))});
  }
  if (hidden > 0) table.push_back({fmt::format("({} more with --all)", hidden)});
  PrintTable(table, "lllr");
}

}  // namespace

void Inspect(const Options& options) {
  ModelSummary summary = Model::Open(options.model_path, options.model).value()->summary();
  if (!options.signature.empty()) summary.signatures = {FindSignature(summary, options.signature)};
  if (options.json) return PrintJson(JsonOf(summary));
  PrintOverview(summary);
  const ModelSignature* previous = nullptr;
  for (const ModelSignature& signature : summary.signatures)
    PrintSignature(signature, std::exchange(previous, &signature), options.all);
  const bool is_checkpoint = summary.format == ModelFormat::kCheckpoint;
  if (!is_checkpoint) PrintOps(summary);
  PrintVariables(summary.variables, options.all || is_checkpoint);
}

}  // namespace runnel::cli
