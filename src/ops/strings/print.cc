// Tensors as text. The Print ops are the only ones that write to the process's streams, because the graph asks.

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "ops/op.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

// The text around the placeholders, of which there is one an input.
std::vector<std::string_view> TemplateParts(const NodeContext& node) {
  std::string_view rest = node.attrs().String("template");
  const std::string& placeholder = node.attrs().String("placeholder");
  Require(!placeholder.empty(), "the placeholder must not be empty");
  std::vector<std::string_view> parts;
  for (size_t found; (found = rest.find(placeholder)) != std::string_view::npos;) {
    parts.push_back(rest.substr(0, found));
    rest.remove_prefix(found + placeholder.size());
  }
  Require(parts.size() == node.num_inputs(), "the template has {} placeholders for {} inputs", parts.size(),
          node.num_inputs());
  parts.push_back(rest);
  return parts;
}

void StringFormatShape(ShapeContext& c) {
  TemplateParts(c);
  ScalarShapes(c);
}

void StringFormat(KernelContext& k) {
  const std::vector<std::string_view> parts = TemplateParts(k);
  std::string text(parts[0]);
  for (int i = 0; i < k.num_inputs(); ++i) {
    text += k.input(i).SummarizeValue(k.attrs().Int("summarize"), true);
    text += parts[i + 1];
  }
  *k.output(0).base<tstring>() = text;
}

// One write, so that the lines of concurrent runs do not mix.
bool Write(std::string_view text, std::FILE* stream) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

void Print(KernelContext& k) {
  using Counter = std::atomic<int64_t>;
  k.set_output(0, k.input(0));
  const int64_t first_n = k.attrs().Int("first_n");
  if (first_n >= 0 && k.NodeState<Counter>([] { return std::make_shared<Counter>(0); })++ >= first_n) return;
  std::string line = k.attrs().String("message");
  for (int i = 1; i < k.num_inputs(); ++i)
    line += Format("[{}]", k.input(i).SummarizeValue(k.attrs().Int("summarize")));
  Write(line + '\n', stderr);
}

void AppendToFile(const std::string& path, std::string_view text) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "ae"), std::fclose);
  if (file != nullptr && Write(text, file.get())) return;
  const StatusCode code = errno == ENOENT   ? StatusCode::kNotFound
                          : errno == EACCES ? StatusCode::kPermissionDenied
                                            : StatusCode::kUnknown;
  Fail(code, "cannot write to {}: {}", path, std::strerror(errno));
}

void PrintV2Shape(ShapeContext& c) { c.input(0, 0); }

void PrintV2(KernelContext& k) {
  constexpr std::string_view kFileScheme = "file://";
  const std::string& stream = k.attrs().String("output_stream");
  const std::string text = std::string(k.input(0).item<tstring>()) + k.attrs().String("end");
  if (stream.starts_with(kFileScheme)) {
    const std::string path = stream.substr(kFileScheme.size());
    k.control().CheckFileAccess(path);
    AppendToFile(path, text);
    return;
  }
  Require(stream == "stdout" || stream == "stderr" || stream == "log(info)" || stream == "log(warning)" ||
              stream == "log(error)",
          "output_stream must be stdout, stderr, log(info), log(warning), log(error) or file://PATH, not '{}'", stream);
  Write(text, stream == "stdout" ? stdout : stderr);
}

const OpRecord kOps[] = {
    {.name = "StringFormat", .shape = StringFormatShape, .run = StringFormat},
    {.name = "Print", .shape = UnchangedShape, .run = Print, .gradient = IdentityGradient, .flags = kStateful},
    {.name = "PrintV2", .shape = PrintV2Shape, .run = PrintV2, .flags = kStateful},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
