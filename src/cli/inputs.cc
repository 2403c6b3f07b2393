#include "cli/inputs.h"

#include <algorithm>

#include "cli/elements.h"
#include "cli/example.h"
#include "cli/failure.h"
#include "cli/files.h"
#include "cli/image.h"
#include "cli/json.h"
#include "cli/npy.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

bool HasDataExtension(const std::string& value) {
  constexpr std::string_view kExtensions[] = {".npy", ".npz", ".json", ".png", ".jpg", ".jpeg", ".gif", ".bmp"};
  return std::count(std::begin(kExtensions), std::end(kExtensions), ExtensionOf(value)) > 0;
}

bool StartsLikeJson(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && text.find_first_of("[{\"") == start;
}

Tensor ReadFromFile(const std::string& path, const TensorSpec& input, const std::vector<TensorSpec>& features,
                    const ImageOptions& image) {
  const std::string bytes = ReadFile(path);
  if (bytes.starts_with(kNpyMagic)) return ConvertTensor(ParseNpy(bytes), input.dtype);
  // A model that takes a string for an image decodes it by itself.
  if (IsImage(bytes)) return input.dtype == DT_STRING ? Tensor(bytes) : DecodeImage(bytes, input, image);
  if (bytes.starts_with("PK\x03\x04")) Fail("it is an archive; save each array with numpy.save");
  if (bytes.empty()) Fail("it is empty");
  RefuseUtf16(bytes, path);
  if (ExtensionOf(path) != ".json" && !StartsLikeJson(WithoutBom(bytes)))
    Fail("it is neither a .npy file, nor JSON, nor a PNG, JPEG, GIF or BMP image");
  return ParseJsonTensor(bytes, input.dtype, features);
}

Tensor ReadLiteral(const std::string& value, const TensorSpec& input, const std::vector<TensorSpec>& features) {
  if (input.dtype == DT_STRING && !StartsLikeJson(value)) return Tensor(value);
  const bool is_word = !StartsLikeJson(value) && value.find_first_not_of("0123456789+-.eE ") != std::string::npos;
  if (is_word && value != "true" && value != "false")
    Fail("'{}' is neither a file nor JSON such as 7 or [1, 2]", Shortened(value, 80));
  return ParseJsonTensor(value, input.dtype, features);
}

}  // namespace

Tensor ReadInput(const std::string& value, const TensorSpec& input, const std::vector<TensorSpec>& features,
                 const ImageOptions& image, std::vector<std::string>& files) {
  const bool is_raw = value.starts_with('@');
  const bool is_text = input.dtype == DT_STRING;
  const bool is_file = is_raw || (HasDataExtension(value) && !StartsLikeJson(value)) ||
                       (!is_text && IsFile(value) && value.find_first_not_of("0123456789") != std::string::npos);
  const std::string path = value.substr(is_raw ? 1 : 0);
  if (is_file) files.push_back(path);
  if (is_file && !IsFile(path)) Fail("there is no file '{}' for the input '{}'", path, input.name);
  Tensor tensor;
  try {
    tensor = !is_file            ? ReadLiteral(value, input, features)
             : is_raw && is_text ? Tensor(ReadFile(path))
                                 : ReadFromFile(path, input, features, image);
  } catch (const std::exception&) {
    if (is_file) Fail("{}, and cannot take '{}': {}", Wants(input), path, CurrentMessage());
    Misuse("{}: {}", Wants(input), CurrentMessage());
  }
  return FitShape(tensor, input);
}

Tensor FitShape(const Tensor& tensor, const TensorSpec& input) {
  const int missing = std::max(input.shape.rank() - tensor.dims(), 0);
  for (int after = 0; after <= std::min(missing, 1); ++after) {
    TensorShape shape = tensor.shape();
    for (int i = 0; i < missing; ++i) shape.InsertDim(i < after ? shape.rank() : 0, 1);
    if (input.shape.IsCompatibleWith(shape)) return tensor.Reshaped(shape);
  }
  Misuse("{}, but the value has the shape {}", Wants(input), ShapeText(tensor.shape()));
}

Tensor MakeUpInput(DataType type, const TensorShape& shape, const std::vector<TensorSpec>& features) {
  Tensor tensor(type, shape);
  if (type == DT_STRING) {
    std::string entries;
    for (const TensorSpec& feature : features) {
      Dims sizes = feature.shape.dim_sizes();
      std::replace(sizes.begin(), sizes.end(), int64_t{-1}, int64_t{1});
      entries += FeatureEntry(feature.name, MakeUpInput(feature.dtype, sizes, {}));
    }
    for (tstring& text : tensor.values<tstring>()) text = features.empty() ? "a few words of text" : ExampleOf(entries);
    return tensor;
  }
  const bool is_whole = !DataTypeIsFloating(type) && !DataTypeIsComplex(type);
  for (int64_t i = 0; i < CountNumbers(tensor); ++i) {
    // Multiples of the golden ratio spread evenly.
    const double fraction = static_cast<uint32_t>((i + 1) * 2654435769U) * 0x1p-32;
    SetNumber(tensor, i, type == DT_BOOL ? 0 : is_whole ? static_cast<int>(2 * fraction) : fraction);
  }
  return tensor;
}

}  // namespace runnel::cli
