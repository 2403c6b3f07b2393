#include "cli/call.h"

#include <algorithm>
#include <charconv>

#include "cli/failure.h"
#include "cli/files.h"
#include "cli/inputs.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

// For the dimensions after the first that a model leaves open.
constexpr int64_t kMadeUpSize = 64;

const ModelSignature& ChooseSignature(const ModelSummary& summary, const Options& options) {
  if (summary.format == ModelFormat::kCheckpoint) {
    Fail(
        "'{}' is a checkpoint, which has variables but no graph; give the SavedModel, .meta or .pb file that it "
        "belongs to",
        summary.path);
  }
  if (!options.signature.empty()) return FindSignature(summary, options.signature);
  std::vector<std::string> names;
  for (const ModelSignature& signature : summary.signatures) names.push_back(signature.name);
  if (names.size() == 1) return summary.signatures[0];
  for (const char* usual : {"serving_default", "default"}) {
    if (std::count(names.begin(), names.end(), usual) > 0) return FindSignature(summary, usual);
  }
  Misuse("the model has several signatures; choose one of {} with --signature", Join(names));
}

TensorShape ParseShape(std::string_view text) {
  TensorShape shape;
  constexpr std::string_view kSeparators = "[](), x";
  for (std::string_view rest = text; rest.find_first_not_of(kSeparators) != std::string_view::npos;) {
    rest.remove_prefix(rest.find_first_not_of(kSeparators));
    int64_t size = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), size);
    if (error != std::errc() || size < 0) Misuse("'{}' is not a shape such as 1,224,224,3", text);
    shape.AddDim(size);
    rest.remove_prefix(end - rest.begin());
  }
  return shape;
}

}  // namespace

const ModelSignature& FindSignature(const ModelSummary& summary, const std::string& name) {
  std::vector<std::string> names;
  for (const ModelSignature& signature : summary.signatures) {
    if (signature.name == name) return signature;
    if (!signature.name.empty()) names.push_back(signature.name);
  }
  Misuse("the model has no signature '{}'{}", name, Suggest(name, names));
}

Call::Call(const Options& options)
    : options_(options),
      model_(Model::Open(options.model_path, options.model).value()),
      signature_(ChooseSignature(model_->summary(), options)),
      declared_outputs_(signature_.outputs),
      files_(model_->summary().files) {
  const ModelSummary& summary = model_->summary();
  if (summary.tag_sets.size() > 1 && options.model.tags.empty())
    Note(fmt::format("Using the graph {}; --tags chooses another.",
                     summary.tags.empty() ? "without tags" : "tagged " + Join(summary.tags, ",")));
  std::vector<TensorSpec> inputs;
  for (const std::string& name : options.feeds)
    inputs.emplace_back(Resolve(name, signature_.inputs, "input")).optional = false;
  if (!inputs.empty()) signature_.inputs = inputs;
  for (const std::string& argument : options.inputs) {
    const auto [input, value] = Addressed(argument);
    if (IsFed(input)) Misuse("the input '{}' is given twice", input.name);
    feeds_.emplace_back(input.tensor, ReadInput(value, input, signature_.features, options.image, files_));
  }
  for (const TensorSpec& input : signature_.inputs) {
    if (input.default_value && !IsFed(input)) feeds_.emplace_back(input.tensor, *input.default_value);
  }
  if (!options.fetches.empty() || !options.targets.empty()) signature_.outputs.clear();
  for (const std::string& name : options.fetches) Fetch(name);
  const std::vector<std::string> nodes = options.targets.empty() ? std::vector<std::string>() : model_->NodeNames();
  for (const std::string& name : options.targets) {
    if (std::count(nodes.begin(), nodes.end(), name) == 0)
      Misuse("the graph has no node '{}'{}", name, Suggest(name, nodes));
  }
  if (signature_.outputs.empty() && options.targets.empty())
    Misuse("it is not clear what this graph's outputs are; name them with --fetch");
}

TensorSpec Call::Resolve(const std::string& name, const std::vector<TensorSpec>& specs, const char* role) const {
  for (const TensorSpec& spec : specs) {
    if (spec.name == name) return spec;
  }
  for (const TensorSpec& spec : specs) {
    if (spec.tensor == name || spec.tensor == name + ":0") return spec;
  }
  const StatusOr<TensorSpec> tensor = model_->FindTensor(name);
  if (tensor.ok()) return *tensor;
  std::string advice = Suggest(name, NamesOf(specs));
  if (const std::string node = Suggest(name, model_->NodeNames()); !advice.ends_with('?') && node.ends_with('?'))
    advice = node;
  Misuse("the model has no {} or tensor '{}'{}", role, name, advice);
}

bool Call::Knows(const std::string& name) const {
  const auto is_named = [&](const TensorSpec& spec) { return spec.name == name; };
  return std::ranges::any_of(signature_.inputs, is_named) || std::ranges::any_of(declared_outputs_, is_named) ||
         model_->FindTensor(name).ok();
}

std::pair<TensorSpec, std::string> Call::Addressed(const std::string& argument) {
  const size_t equals = argument.find('=');
  const bool is_named = equals != std::string::npos && argument.find_first_of("[{\"@") != 0 && !IsFile(argument);
  const std::string name = argument.substr(0, equals);
  // A sentence or a URL may have an equals sign too. Anything else that is not known is taken for a misspelt name.
  if (is_named && (name.find_first_of(" ?") == std::string::npos || Knows(name))) {
    const TensorSpec input = Resolve(name, signature_.inputs, "input");
    const auto is_same = [&](const TensorSpec& known) { return known.tensor == input.tensor; };
    if (std::none_of(signature_.inputs.begin(), signature_.inputs.end(), is_same)) signature_.inputs.push_back(input);
    return {input, argument.substr(equals + 1)};
  }
  std::vector<TensorSpec> candidates = signature_.inputs;
  if (candidates.size() > 1) std::erase_if(candidates, [](const TensorSpec& input) { return input.optional; });
  if (signature_.inputs.empty()) Misuse("the model takes no input; to feed a tensor, write NAME=VALUE");
  if (candidates.size() != 1)
    Misuse("the model has the inputs {}; say which is meant with NAME=VALUE", Join(NamesOf(signature_.inputs)));
  return {candidates[0], argument};
}

bool Call::IsFed(const TensorSpec& input) const {
  return std::any_of(feeds_.begin(), feeds_.end(), [&](const auto& feed) { return feed.first == input.tensor; });
}

std::vector<TensorSpec> Call::MissingInputs() const {
  std::vector<TensorSpec> missing = signature_.inputs;
  std::erase_if(missing, [&](const TensorSpec& input) { return input.optional || IsFed(input); });
  return missing;
}

void Call::MakeUpInputs() {
  const auto make_up = [&](const TensorSpec& input, const TensorShape& shape) {
    feeds_.emplace_back(input.tensor, FitShape(MakeUpInput(input.dtype, shape, signature_.features), input));
    made_up_ = true;
    Note(fmt::format("Made up the input '{}' as {}.", input.name,
                     TypeAndShape(input.dtype, feeds_.back().second.shape())));
  };
  for (const std::string& argument : options_.shapes) {
    const auto [input, shape] = Addressed(argument);
    if (IsFed(input)) Misuse("the input '{}' is given twice", input.name);
    make_up(input, ParseShape(shape));
  }
  for (const TensorSpec& input : MissingInputs()) {
    // Two inputs may name one tensor.
    if (IsFed(input)) continue;
    Dims sizes = input.shape.dim_sizes();
    if (!sizes.empty() && sizes[0] < 0) sizes[0] = std::max<int64_t>(options_.batch, 1);
    std::replace(sizes.begin(), sizes.end(), int64_t{-1}, kMadeUpSize);
    make_up(input, sizes);
  }
}

size_t Call::Fetch(const std::string& name) {
  const TensorSpec output = Resolve(name, declared_outputs_, "output");
  auto& outputs = signature_.outputs;
  const size_t place =
      std::find_if(outputs.begin(), outputs.end(), [&](const TensorSpec& known) { return known.name == output.name; }) -
      outputs.begin();
  if (place == outputs.size()) outputs.push_back(output);
  return place;
}

std::vector<std::string> Call::fetches() const {
  std::vector<std::string> tensors;
  for (const TensorSpec& output : signature_.outputs) tensors.push_back(output.tensor);
  return tensors;
}

std::vector<Tensor> Call::Run(const Model::Feeds& more, std::vector<ModelStep>* steps) const {
  Model::Feeds feeds = feeds_;
  for (const auto& feed : more) {
    std::erase_if(feeds, [&](const auto& other) { return other.first == feed.first; });
    feeds.push_back(feed);
  }
  StatusOr<std::vector<Tensor>> results = model_->Run(feeds, fetches(), options_.targets, steps);
  if (!results.ok()) Check({results.status().code(), std::string(results.status().message()) + Advice()});
  return *std::move(results);
}

std::string Call::Advice() const {
  const ModelSummary& summary = model_->summary();
  if (summary.checkpoint.empty() && summary.setup.empty() && !summary.variables.empty()) {
    return "; the graph's variables get their values from --checkpoint PATH or --init NODE";
  }
  if (!signature_.unsupported_ops.empty())
    return "; --feed and --fetch can choose a part of the graph that does without them";
  return made_up_ ? "; if the made-up inputs are at fault, give others with --input or --shape" : "";
}

}  // namespace runnel::cli
