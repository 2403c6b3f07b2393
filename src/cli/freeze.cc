// runnel freeze and runnel convert.

#include "cli/call.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

bool HasTextExtension(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  return extension == ".pbtxt" || extension == ".txt" || extension == ".textproto" || extension == ".txtpb";
}

}  // namespace

void Freeze(const Options& options) {
  if (HasTextExtension(options.output))
    Misuse("a frozen graph is binary; write a .pb file, which `runnel convert` turns into text");
  if (options.output == "-") Misuse("standard output gets the names of the tensors; write the graph to a file");
  const Call call(options);
  RefuseToOverwrite(options.output, call.files());
  const StatusOr<FrozenGraph> frozen = call.model().Freeze(call.signature());
  if (!frozen.ok()) Fail("{}{}", frozen.status().message(), call.Advice());
  WriteFile(options.output, frozen->graph_def);
  const ModelSignature& signature = frozen->signature;
  if (options.json) {
    return PrintJson(Json::Object{{"file", options.output},
                                  {"bytes", frozen->graph_def.size()},
                                  {"inputs", signature.inputs},
                                  {"outputs", signature.outputs}});
  }
  PrintHeading(fmt::format("{}: a frozen graph of {}", options.output,
                           BytesText(static_cast<double>(frozen->graph_def.size()))));
  Table table;
  for (const auto& [role, specs] : {std::pair("input", &signature.inputs), std::pair("output", &signature.outputs)}) {
    for (const TensorSpec& spec : *specs)
      table.push_back({role, spec.name, TypeName(spec.dtype), ShapeText(spec.shape), spec.tensor});
  }
  PrintTable(table);
}

void Convert(const Options& options) {
  const ModelSummary summary = Model::Open(options.model_path).value()->summary();
  RefuseToOverwrite(options.output, summary.files);
  bool to_text = HasTextExtension(options.output) || (ExtensionOf(options.output) != ".pb" && !summary.is_text);
  if (!options.to.empty()) to_text = options.to == "text";
  WriteFile(options.output, ConvertModelFile(options.model_path, to_text).value());
}

}  // namespace runnel::cli
