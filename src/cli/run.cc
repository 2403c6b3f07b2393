// runnel run, on one set of inputs.

#include <algorithm>
#include <set>

#include "cli/call.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/image.h"
#include "cli/npy.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

struct Destination {
  size_t output;
  std::string path;
};

std::string FileNameFor(std::string name) {
  std::replace_if(name.begin(), name.end(), [](char c) { return c == '/' || c == ':' || (c >= 0 && c <= ' '); }, '_');
  return name + ".npy";
}

// "scores=y.npy", but not "lr=0.1/y.npy" where that folder exists.
bool NamesOutput(const std::string& argument, const Call& call) {
  const size_t equals = argument.find('=');
  return equals != std::string::npos && (call.Knows(argument.substr(0, equals)) || !IsFolder(FolderPart(argument)));
}

std::vector<Destination> DestinationsOf(const Options& options, Call& call) {
  std::vector<Destination> destinations;
  const std::vector<TensorSpec>& outputs = call.signature().outputs;
  for (const std::string& argument : options.outputs) {
    const size_t equals = argument.find('=');
    if (IsFolder(argument)) {
      for (size_t i = 0; i < outputs.size(); ++i)
        destinations.push_back({i, argument + (argument.ends_with('/') ? "" : "/") + FileNameFor(outputs[i].name)});
    } else if (ExtensionOf(argument) != ".npy" && ExtensionOf(argument) != ".png") {
      Misuse(
          "--output takes a .npy file, a .png file or a folder that exists, not '{}'; to choose an output, use --fetch",
          argument);
    } else if (NamesOutput(argument, call)) {
      destinations.push_back({call.Fetch(argument.substr(0, equals)), argument.substr(equals + 1)});
    } else if (outputs.size() == 1) {
      destinations.push_back({0, argument});
    } else {
      Misuse("the model has the outputs {}; say which goes to the file with --output NAME={}", Join(NamesOf(outputs)),
             argument);
    }
  }
  std::set<std::string> paths;
  for (const Destination& destination : destinations) {
    RefuseToOverwrite(destination.path, call.files());
    if (!paths.insert(destination.path).second) Misuse("two outputs would go to '{}'", destination.path);
  }
  return destinations;
}

void Save(const std::vector<Destination>& destinations, const std::vector<Tensor>& results, const Call& call,
          const Options& options) {
  // All are encoded first, so that one which cannot be leaves no files behind.
  std::vector<std::string> contents;
  for (const auto& [output, path] : destinations)
    contents.push_back(ExtensionOf(path) == ".png" ? EncodePng(results[output], options.image)
                                                   : ToNpy(results[output]));
  Json::Object report;
  for (size_t i = 0; i < destinations.size(); ++i) {
    const auto& [output, path] = destinations[i];
    const std::string& name = call.signature().outputs[output].name;
    const Tensor& tensor = results[output];
    WriteFile(path, contents[i]);
    Note(fmt::format("Wrote '{}', {}, to {}", name, TypeAndShape(tensor.dtype(), tensor.shape()), path));
    report.emplace_back(name,
                        Json::Object{{"dtype", TypeName(tensor.dtype())}, {"shape", tensor.shape()}, {"file", path}});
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
