#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"

namespace runnel::cli {

// A model, and what the options choose of it: a signature, its outputs, and values for its inputs.
class Call {
 public:
  // `options` must outlive the call.
  explicit Call(const Options& options);

  Model& model() const { return *model_; }
  // With what --feed and --fetch chose, and any other tensor that --input named.
  const ModelSignature& signature() const { return signature_; }
  const Model::Feeds& feeds() const { return feeds_; }
  std::vector<std::string> fetches() const;
  // The model's files and those of the inputs.
  const std::vector<std::string>& files() const { return files_; }

  bool IsFed(const TensorSpec& input) const;
  // The inputs that need a value and have none.
  std::vector<TensorSpec> MissingInputs() const;
  // Makes up values for those, and says so.
  void MakeUpInputs();
  // Adds an output, or any tensor of the graph, to the signature's outputs. Returns its place among them.
  size_t Fetch(const std::string& name);
  // Whether an input, an output or a tensor has this name.
  bool Knows(const std::string& name) const;

  // `more` adds to the feeds or replaces them.
  std::vector<Tensor> Run(const Model::Feeds& more = {}, std::vector<ModelStep>* steps = nullptr) const;
  // What to try after a run has failed, starting with "; ". Empty if there is nothing to say.
  std::string Advice() const;

 private:
  // The input that "NAME=REST" or "REST" is for, and the rest.
  std::pair<TensorSpec, std::string> Addressed(const std::string& argument);
  // From the specs, by name or tensor, or else from the graph.
  TensorSpec Resolve(const std::string& name, const std::vector<TensorSpec>& specs, const char* role) const;

  const Options& options_;
  std::unique_ptr<Model> model_;
  ModelSignature signature_;
  std::vector<TensorSpec> declared_outputs_;
  Model::Feeds feeds_;
  std::vector<std::string> files_;
  bool made_up_ = false;
};

// A misuse, with a suggestion, if there is none of that name.
const ModelSignature& FindSignature(const ModelSummary& summary, const std::string& name);

}  // namespace runnel::cli
