#include <cmath>

#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/json.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "runnel/base64.h"

namespace runnel::cli {
namespace {

std::string JsonNumber(const Tensor& tensor, int64_t index) {
  const std::string text = NumberText(tensor, index);
  return std::isfinite(NumberAt(tensor, index)) ? text : '"' + text + '"';
}

void AppendValues(const Tensor& tensor, int axis, int64_t& next, std::string& text) {
  if (axis == tensor.dims()) {
    text += Json::Element(tensor, next++).text();
    return;
  }
  text += '[';
  for (int64_t i = 0; i < tensor.dim_size(axis); ++i) {
    if (i > 0) text += ", ";
    AppendValues(tensor, axis + 1, next, text);
  }
  text += ']';
}

}  // namespace

Json::Json(double number) : text_(JsonNumber(Tensor(number), 0)) {}

Json::Json(const std::string& text) : text_(Quoted(text)) {}

Json::Json(const Array& items) : text_("[") {
  for (const Json& item : items) text_.append(text_.size() > 1 ? ", " : "").append(item.text_);
  text_ += ']';
}

Json::Json(const Object& members) : text_("{") {
  for (const auto& [name, value] : members)
    text_.append(text_.size() > 1 ? ", " : "").append(Quoted(name) + ": ").append(value.text_);
  text_ += '}';
}

Json::Json(const PartialTensorShape& shape) {
  if (!shape.unknown_rank()) *this = Array(shape.dim_sizes().begin(), shape.dim_sizes().end());
}

Json::Json(const TensorSpec& spec) {
  Object members = {{"name", spec.name}};
  if (!spec.tensor.empty()) members.emplace_back("tensor", spec.tensor);
  members.insert(members.end(), {{"dtype", TypeName(spec.dtype)}, {"shape", spec.shape}});
  if (spec.optional) members.emplace_back("optional", true);
  *this = members;
}

Json Json::FromText(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::Element(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DT_STRING) {
    const std::string text(tensor.base<tstring>()[index].view());
    return IsUtf8(text) ? Json(text) : Object{{"b64", ToBase64(text, Base64Alphabet::kStandard, /*pad=*/true)}};
  }
  if (!DataTypeIsComplex(tensor.dtype())) return FromText(JsonNumber(tensor, index));
  return FromText(fmt::format("[{}, {}]", JsonNumber(tensor, 2 * index), JsonNumber(tensor, 2 * index + 1)));
}

Json Json::Values(const Tensor& tensor) {
  std::string text;
  int64_t next = 0;
  AppendValues(tensor, 0, next, text);
  return FromText(std::move(text));
}

void PrintJson(const Json& json) { Print(json.text() + "\n"); }

}  // namespace runnel::cli
