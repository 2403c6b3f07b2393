// runnel run, on one set of inputs.

#include "cli/destinations.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/image.h"
#include "cli/npy.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

void Save(const std::vector<Destination>& destinations, const std::vector<Tensor>& results, const Call& call,
          const Options& options) {
  // All are encoded first, so that one which cannot be leaves no files behind.
  std::vector<std::string> contents;
  for (const auto& [output, path] : destinations)
    contents.push_back(ExtensionOf(path) == ".png" ? EncodePng(results[output], options.image)
                                                   : ToNpy(results[output], call.signature().outputs[output].name));
  Json::Object report;
  for (size_t i = 0; i < destinations.size(); ++i) {
    const auto& [output, path] = destinations[i];
    WriteFile(path, contents[i]);
    NoteWritten(call.signature().outputs[output].name, results[output].dtype(), results[output].shape(), path, report);
  }
  if (options.json) PrintJson(Json::Object{{"outputs", report}});
}

}  // namespace

void Run(const Options& options) {
  Call call(options);
  const std::vector<Destination> destinations = DestinationsOf(options, call);
  const ResultPrinter printer(options, call.signature().outputs);
  std::vector<Tensor> results;
  try {
    results = call.Run();
  } catch (const StatusError& error) {
    // Which inputs are needed depends on what is fed and fetched, so that is left for the run to find out.
    for (const TensorSpec& input : call.MissingInputs()) {
      const std::string node = "'" + input.tensor.substr(0, input.tensor.rfind(':')) + "'";
      if (call.feeds().empty() ? error.status().code() == StatusCode::kInvalidArgument
                               : error.status().message().find(node) != std::string_view::npos) {
        Misuse("{}, and has no value; give one with --input {}=VALUE", Wants(input), input.name);
      }
    }
    throw;
  }
  if (!destinations.empty()) return Save(destinations, results, call, options);
  if (options.json) return PrintJson(printer.Described(results));
  printer.PrintText(results);
}

}  // namespace runnel::cli
