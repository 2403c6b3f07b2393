// Parsing Example and SequenceExample messages. One pass finds each wanted feature in each message, and then each
// feature is decoded and written on its own.

#include <algorithm>
#include <unordered_map>

#include "ops/parsing/example_layout.h"
#include "ops/parsing/feature_column.h"
#include "ops/parsing/wire_reader.h"
#include "ops/with.h"

namespace runnel {
namespace {

using Form = FeatureSpec::Form;

// The numbers of fields: an Example's features, which are also a SequenceExample's context, and its feature lists.
constexpr uint64_t kFeaturesField = 1;
constexpr uint64_t kFeatureListsField = 2;

// What stays the same from run to run.
struct ExamplePlan {
  ExamplePlan(KernelContext& k, ExampleForm form) : layout(k, form) {
    layout.ReadKeys(k);
    for (const FeatureSpec& feature : layout.features) {
      slots.push_back(slot_by_key[feature.is_list ? 1 : 0].emplace(feature.key, slots.size()).first->second);
      if (feature.default_input >= 0) CheckDefault(feature, k.input(feature.default_input).shape());
    }
    if (layout.names_input < 0) return;
    const int64_t names = k.input(layout.names_input).NumElements();
    Require(names == 0 || names == k.input(0).NumElements(), "there are {} names for {} examples", names,
            k.input(0).NumElements());
  }

  static void CheckDefault(const FeatureSpec& feature, const TensorShape& given) {
    if (feature.has_variable_length()) {
      Require(given.num_elements() == 1, "the padding of feature '{}' must be one value, not of shape {}", feature.key,
              given);
    } else {
      Require(given.num_elements() == 0 || given == feature.shape, "the default of feature '{}' has shape {}, not {}",
              feature.key, given, feature.shape);
    }
  }

  ExampleLayout layout;
  // Features with the same key share the slot of the first. The maps are for plain features and for lists.
  std::vector<size_t> slots;
  std::unordered_map<std::string_view, size_t> slot_by_key[2];
};

class ExampleParser {
 public:
  ExampleParser(KernelContext& k, ExampleForm form) : plan_(std::make_shared<const ExamplePlan>(k, form)) {}

  void operator()(KernelContext& k) {
    const auto messages = k.input(0).values<tstring>();
    examples_ = static_cast<int64_t>(messages.size());
    batched_ = k.input(0).dims() > 0;
    found_.assign(plan_->slots.size() * examples_, {});
    const FeatureSpec* feature = nullptr;
    try {
      for (example_ = 0; example_ < examples_; ++example_) FindFeatures(messages[example_]);
      for (size_t i = 0; i < plan_->slots.size(); ++i) {
        feature = &plan_->layout.features[i];
        Decode(k, *feature, found_.data() + plan_->slots[i] * examples_);
        if (feature->form == Form::kSparse) WriteSparse(k, *feature);
        if (feature->form == Form::kRagged) WriteRagged(k, *feature);
        if (feature->form == Form::kDense) feature->is_list ? WriteDenseList(k, *feature) : WriteDense(k, *feature);
      }
    } catch (const StatusError&) {
      RethrowWithContext(Whereabouts(k, feature));
    }
  }

 private:
  std::string Whereabouts(KernelContext& k, const FeatureSpec* feature) const {
    std::string place = feature != nullptr ? Format("feature '{}'", feature->key) : "";
    if (example_ >= examples_) return place;
    place += Format("{}example {}", feature != nullptr ? " of " : "", example_);
    const int names = plan_->layout.names_input;
    if (names < 0 || k.input(names).NumElements() == 0) return place;
    return Format("{} ('{}')", place, k.input(names).base<tstring>()[example_].view());
  }

  void FindFeatures(std::string_view message) {
    for (WireReader field(message); field.Next();) {
      if (field.type() != WireReader::Type::kBytes) continue;
      if (field.number() != kFeaturesField && field.number() != kFeatureListsField) continue;
      const auto& slots = plan_->slot_by_key[field.number() - kFeaturesField];
      if (field.number() == kFeatureListsField && slots.empty()) continue;
      for (WireReader entry(field.bytes()); entry.NextBytes(1);) {
        // The key and the value of a map's entry. Of entries with one key, the last counts.
        std::string_view parts[2] = {"", ""};
        for (WireReader part(entry.bytes()); part.Next();) {
          if (part.number() > std::size(parts)) continue;
          WireReader::Expect(part.type() == WireReader::Type::kBytes);
          parts[part.number() - 1] = part.bytes();
        }
        const auto slot = slots.find(parts[0]);
        if (slot != slots.end()) found_[slot->second * examples_ + example_] = parts[1];
      }
    }
  }

  // Gives the column a row for each example or, for a list, each step.
  void Decode(KernelContext& k, const FeatureSpec& feature, const std::string_view* found) {
    column_.Reset(feature.type);
    first_rows_.assign(1, 0);
    most_steps_ = 0;
    const bool dense = feature.form == Form::kDense;
    const bool varies = dense && feature.has_variable_length();
    const int64_t width = varies ? feature.shape.Sub(1).num_elements() : feature.shape.num_elements();
    const auto check_last_row = [&] {
      const int64_t length = column_.length(column_.rows() - 1);
      Require(!dense || length == width || (varies && (length == 0 || (width > 0 && length % width == 0))),
              "its {} values do not suit the shape {}", length, feature.shape);
    };
    for (example_ = 0; example_ < examples_; ++example_) {
      if (feature.is_list) {
        Require(!dense || feature.may_be_missing || found[example_].data() != nullptr,
                "it is required but missing; allow_missing would treat it as empty");
        for (WireReader step(found[example_]); step.NextBytes(1);) {
          column_.AddRow(step.bytes());
          check_last_row();
        }
        most_steps_ = std::max(most_steps_, column_.rows() - first_rows_.back());
        first_rows_.push_back(column_.rows());
      } else if (column_.AddRow(found[example_])) {
        check_last_row();
      } else if (dense) {
        Require(k.input(feature.default_input).NumElements() > 0, "it is required but missing, and has no default");
      }
    }
  }

  // `inner` after the batch's dimension, if there is one.
  TensorShape Batched(Dims inner) const {
    if (batched_) inner.insert(0, examples_);
    return inner;
  }

  void WriteValues(KernelContext& k, int64_t output) const {
    column_.CopyRows(0, column_.rows(), k.output(static_cast<int>(output), {column_.size()}), 0);
  }

  void WriteSparse(KernelContext& k, const FeatureSpec& feature) const {
    const int64_t rank = 1 + (batched_ ? 1 : 0) + (feature.is_list ? 1 : 0);
    int64_t* coordinate = k.output(feature.outputs[0], {column_.size(), rank}).base<int64_t>();
    for (int64_t example = 0; example < examples_; ++example) {
      const int64_t first = feature.is_list ? first_rows_[example] : example;
      const int64_t end = feature.is_list ? first_rows_[example + 1] : example + 1;
      for (int64_t row = first; row < end; ++row) {
        for (int64_t i = 0; i < column_.length(row); ++i) {
          if (batched_) *coordinate++ = example;
          if (feature.is_list) *coordinate++ = row - first;
          *coordinate++ = i;
        }
      }
    }
    WriteValues(k, feature.outputs[1]);
    int64_t* size = k.output(feature.outputs[2]).base<int64_t>();
    if (batched_) *size++ = examples_;
    if (feature.is_list) *size++ = most_steps_;
    *size = column_.longest();
  }

  void WriteRagged(KernelContext& k, const FeatureSpec& feature) const {
    const auto write_splits = [&](int output, const std::vector<int64_t>& splits) {
      k.set_output(output, IntVector(splits, k.output_type(output)));
    };
    WriteValues(k, feature.outputs[0]);
    if (feature.is_list) write_splits(feature.outputs[1], first_rows_);
    const bool lone = k.op() == "ParseExampleV2" && !batched_;
    write_splits(feature.outputs.back(), lone ? std::vector<int64_t>() : column_.splits());
  }

  Tensor& VariableOutput(KernelContext& k, const FeatureSpec& feature) const {
    Dims dims = feature.shape.dim_sizes();
    dims[0] = column_.longest() / std::max<int64_t>(feature.shape.Sub(1).num_elements(), 1);
    return k.output(feature.outputs[0], Batched(dims));
  }

  void WriteDense(KernelContext& k, const FeatureSpec& feature) const {
    const bool varies = feature.has_variable_length();
    Tensor& out = varies ? VariableOutput(k, feature) : k.output(feature.outputs[0]);
    if (column_.size() == out.NumElements()) return column_.CopyRows(0, examples_, out, 0);
    const Tensor& fallback = k.input(feature.default_input);
    if (varies) FillElements(out.dtype(), out.data(), fallback.data(), out.NumElements());
    const int64_t width = out.NumElements() / examples_;
    for (int64_t row = 0; row < examples_; ++row) {
      column_.CopyRows(row, row + 1, out, row * width);
      if (!varies && column_.length(row) == 0) CopyElements(out, row * width, fallback, 0, width);
    }
  }

  void WriteDenseList(KernelContext& k, const FeatureSpec& feature) const {
    Dims dims = feature.shape.dim_sizes();
    dims.insert(0, most_steps_);
    Tensor& out = k.output(feature.outputs[0], Batched(dims));
    if (column_.size() < out.NumElements()) SetZero(out);
    int64_t* lengths = feature.outputs.size() > 1 ? k.output(feature.outputs[1]).base<int64_t>() : nullptr;
    for (int64_t example = 0; example < examples_; ++example) {
      column_.CopyRows(first_rows_[example], first_rows_[example + 1], out, example * (out.NumElements() / examples_));
      if (lengths != nullptr) lengths[example] = first_rows_[example + 1] - first_rows_[example];
    }
  }

  std::shared_ptr<const ExamplePlan> plan_;
  int64_t examples_ = 0;
  bool batched_ = true;
  int64_t example_ = 0;  // The one being read, for error messages.
  // By slot and example, the serialized Feature or FeatureList, with null data where there is none.
  std::vector<std::string_view> found_;
  FeatureColumn column_;
  // For a list, the column's first row of each example.
  std::vector<int64_t> first_rows_;
  int64_t most_steps_ = 0;
};

Kernel Parse(KernelContext& k, ExampleForm form) { return ExampleParser(k, form); }

template <ExampleForm kForm>
constexpr OpRecord ParsingOp(std::string_view name) {
  return {.name = name, .shape = With<ParseExampleShape, kForm>, .prepare = With<Parse, kForm>};
}

const OpRecord kOps[] = {
    ParsingOp<ExampleForm::kBatch>("ParseExample"),
    ParsingOp<ExampleForm::kBatchV2>("ParseExampleV2"),
    ParsingOp<ExampleForm::kSingle>("ParseSingleExample"),
    ParsingOp<ExampleForm::kBatch>("ParseSequenceExample"),
    ParsingOp<ExampleForm::kBatchV2>("ParseSequenceExampleV2"),
    ParsingOp<ExampleForm::kSingle>("ParseSingleSequenceExample"),
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
