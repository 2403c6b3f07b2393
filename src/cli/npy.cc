#include "cli/npy.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "cli/elements.h"
#include "cli/failure.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

constexpr std::pair<std::string_view, DataType> kTypes[] = {
    {"f2", DT_HALF},   {"f4", DT_FLOAT}, {"f8", DT_DOUBLE},    {"i1", DT_INT8},       {"i2", DT_INT16},
    {"i4", DT_INT32},  {"i8", DT_INT64}, {"u1", DT_UINT8},     {"u2", DT_UINT16},     {"u4", DT_UINT32},
    {"u8", DT_UINT64}, {"b1", DT_BOOL},  {"c8", DT_COMPLEX64}, {"c16", DT_COMPLEX128}};
constexpr size_t kHeaderAlignment = 64;

struct Header {
  DataType type = DT_STRING;
  char kind = 0;
  bool big_endian = false;
  int64_t item_bytes = 0;
  bool column_major = false;
  TensorShape shape;
};

[[noreturn]] void FailDamaged() { Fail("the .npy file is truncated or damaged"); }

// The header is a Python dictionary. This gives what follows a key in it.
std::string_view After(std::string_view dictionary, std::string_view key) {
  const size_t colon = dictionary.find(':', dictionary.find(key));
  const size_t start = colon == std::string_view::npos ? colon : dictionary.find_first_not_of(' ', colon + 1);
  if (start == std::string_view::npos) FailDamaged();
  return dictionary.substr(start);
}

void ParseType(std::string_view quoted, Header& header) {
  if (quoted.starts_with('[')) Fail("the .npy file has named fields; save each as an array of its own");
  std::string_view name = quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  header.big_endian = name.starts_with('>');
  if (name.find_first_of("<>|=") == 0) name.remove_prefix(1);
  if (name.empty()) FailDamaged();
  header.kind = name[0];
  if (header.kind == 'O') Fail("the .npy file holds Python objects; save numbers, or strings with dtype=str");
  uint32_t size = 0;
  std::from_chars(name.begin() + 1, name.end(), size);
  header.item_bytes = int64_t{size} * (header.kind == 'U' ? 4 : 1);
  if (header.kind == 'S' || header.kind == 'U') return size > 0 ? void() : FailDamaged();
  const auto* found =
      std::find_if(std::begin(kTypes), std::end(kTypes), [&](const auto& type) { return type.first == name; });
  if (found == std::end(kTypes)) Fail("the NumPy type '{}' has no counterpart in TensorFlow", name);
  header.type = found->second;
}

Header ParseHeader(std::string_view dictionary) {
  Header header;
  ParseType(After(dictionary, "descr"), header);
  header.column_major = After(dictionary, "fortran_order").starts_with("True");
  std::string_view sizes = After(dictionary, "shape");
  if (!sizes.starts_with('(') || sizes.find(')') == std::string_view::npos) FailDamaged();
  // Python 2 wrote an L after some numbers.
  while (!(sizes = sizes.substr(sizes.find_first_not_of("(, L"))).starts_with(')')) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(sizes.begin(), sizes.end(), size);
    if (error != std::errc() || size < 0) FailDamaged();
    header.shape.AddDim(size);
    sizes.remove_prefix(end - sizes.begin());
  }
  return header;
}

// Strings are padded with zeros to one length.
std::string TextOf(std::string_view item, char kind) {
  std::string text(kind == 'S' ? item : "");
  for (size_t i = 0; kind == 'U' && i < item.size(); i += sizeof(int32_t)) {
    int32_t character = 0;
    std::memcpy(&character, &item[i], sizeof character);
    if (!utf8proc_codepoint_valid(character)) FailDamaged();
    uint8_t encoded[4];
    text.append(encoded, encoded + utf8proc_encode_char(character, encoded));
  }
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

Tensor FromColumnMajor(const Tensor& stored) {
  Tensor tensor(stored.dtype(), stored.shape());
  for (int64_t from = 0; from < stored.NumElements(); ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (const int64_t size : stored.shape().dim_sizes()) {
      to = to * size + rest % size;
      rest /= size;
    }
    CopyElements(stored, from, tensor, to, 1);
  }
  return tensor;
}

Tensor ParseElements(const Header& header, std::string data) {
  const int64_t word = header.kind == 'S'   ? 1
                       : header.kind == 'U' ? 4
                                            : header.item_bytes / (header.kind == 'c' ? 2 : 1);
  for (auto at = data.begin(); header.big_endian && at != data.end(); at += word) std::reverse(at, at + word);
  if (header.type == DT_BOOL) std::replace_if(data.begin(), data.end(), [](char byte) { return byte != 0; }, 1);
  Tensor tensor(header.type, header.shape);
  if (header.type != DT_STRING) data.copy(tensor.base<char>(), data.size());
  for (int64_t i = 0; header.type == DT_STRING && i < tensor.NumElements(); ++i) {
    tensor.base<tstring>()[i] =
        TextOf(std::string_view(data).substr(i * header.item_bytes, header.item_bytes), header.kind);
  }
  return header.column_major ? FromColumnMajor(tensor) : tensor;
}

std::string HeaderOf(std::string_view type, const TensorShape& shape) {
  std::string sizes;
  for (const int64_t size : shape.dim_sizes()) sizes += fmt::format("{}, ", size);
  std::string dictionary = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", type, sizes);
  const size_t before = kNpyMagic.size() + 4;
  dictionary.append(kHeaderAlignment - 1 - (before + dictionary.size()) % kHeaderAlignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(dictionary.size()),
                                     static_cast<char>(dictionary.size() >> 8)};
  return std::string(kNpyMagic).append(version_and_length, 4).append(dictionary);
}

}  // namespace

Tensor ParseNpy(std::string_view bytes) {
  if (bytes.size() < kNpyMagic.size() + 6) FailDamaged();
  const int version = bytes[kNpyMagic.size()];
  if (version < 1 || version > 3) Fail("version {} of the .npy format is not supported", version);
  bytes.remove_prefix(kNpyMagic.size() + 2);
  uint32_t length = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&length), version == 1 ? 2 : 4));
  if (length > bytes.size()) FailDamaged();
  const Header header = ParseHeader(bytes.substr(0, length));
  bytes.remove_prefix(length);
  if (header.shape.num_elements() > std::ssize(bytes) / header.item_bytes) FailDamaged();
  return ParseElements(header, std::string(bytes.substr(0, header.shape.num_elements() * header.item_bytes)));
}

std::string NpyHeader(DataType type, const TensorShape& shape, size_t string_bytes) {
  if (type == DT_STRING) return HeaderOf(fmt::format("|S{}", string_bytes), shape);
  for (const auto& [name, known] : kTypes) {
    if (known == StorageType(NpyType(type))) return HeaderOf(fmt::format("<{}", name), shape);
  }
  Fail("NumPy has no type for {}", TypeName(type));
}

void CheckNpyText(std::string_view text, std::string_view name) {
  if (text.ends_with('\0'))
    Fail("'{}' ends in a zero byte, which a .npy file would lose; leave out --output to get JSON", name);
}

std::string ToNpy(const Tensor& tensor, std::string_view name) {
  if (tensor.dtype() != DT_STRING) {
    std::string file = NpyHeader(tensor.dtype(), tensor.shape(), 0);
    return file.append(ConvertTensor(tensor, NpyType(tensor.dtype())).tensor_data());
  }
  size_t width = 1;
  for (const tstring& text : tensor.values<tstring>()) {
    CheckNpyText(text.view(), name);
    width = std::max(width, text.size());
  }
  std::string file = NpyHeader(DT_STRING, tensor.shape(), width);
  for (const tstring& text : tensor.values<tstring>()) file.append(text.view()).append(width - text.size(), '\0');
  return file;
}

}  // namespace runnel::cli
