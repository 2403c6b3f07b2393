#include "formats/wrong_files.h"

#include <strings.h>

#include <algorithm>

#include "base/error.h"

namespace runnel {
namespace {

bool HasExtension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         strncasecmp(path.data() + path.size() - extension.size(), extension.data(), extension.size()) == 0;
}

// An ONNX model starts with its IR version and then its producer's name.
bool LooksLikeOnnx(std::string_view head) {
  if (head.size() < 5 || head[0] != '\x08' || head[1] < 3 || head[1] > 20 || head[2] != '\x12') return false;
  const std::string_view producer = head.substr(4, static_cast<unsigned char>(head[3]));
  return !producer.empty() &&
         std::all_of(producer.begin(), producer.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

}  // namespace

std::string RecognizeWrongFile(std::string_view head, std::string_view path) {
  constexpr const char* kFromKeras =
      "is a Keras {} file, not a SavedModel; export one in Python with keras.models.load_model(path).export(folder)";
  if (head.empty()) return "is empty; download or export it again";
  if (head.substr(0, 64).find("version https://git-lfs") != std::string_view::npos) {
    return "is a Git LFS pointer, not the file itself; fetch the file with `git lfs pull`";
  }
  if (head.starts_with("\x89HDF\r\n")) return Format(kFromKeras, ".h5");
  if (head.starts_with("PK\x03\x04")) {
    if (HasExtension(path, ".keras") || head.find("metadata.json") != std::string_view::npos) {
      return Format(kFromKeras, ".keras");
    }
    return "is a zip archive; unpack it, and give the folder that holds saved_model.pb";
  }
  if (head.starts_with("\x1f\x8b")) return "is compressed with gzip; unpack it first";
  if (head.size() >= 8 && head.substr(4, 4) == "TFL3") {
    return "is a TensorFlow Lite (.tflite) model; export the original as a SavedModel with model.export(folder) or "
           "tf.saved_model.save";
  }
  if (HasExtension(path, ".onnx") || LooksLikeOnnx(head)) {
    return "is an ONNX model; export the original as a SavedModel with model.export(folder), or convert it with "
           "onnx2tf";
  }
  const std::string_view text = head.substr(std::min(head.find_first_not_of(" \r\n"), head.size()));
  if (text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") || text.starts_with("<html")) {
    return "is a web page; download the raw file instead";
  }
  return "";
}

std::string ExplainBadFile(std::string_view head, std::string_view path, std::string_view expected) {
  const std::string known = RecognizeWrongFile(head, path);
  if (!known.empty()) return known;
  if (HasExtension(path, ".pbtxt")) return "is damaged, or is not text in UTF-8; export it again, or save it as UTF-8";
  return Format("is truncated, damaged or not {}; download or export it again", expected);
}

}  // namespace runnel
