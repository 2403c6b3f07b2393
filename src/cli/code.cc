// runnel inspect --code: a program that loads the model and runs it once. The model's own words appear only in string
// literals.

#include "cli/call.h"
#include "cli/failure.h"
#include "cli/terminal.h"
#include "cli/text.h"

namespace runnel::cli {
namespace {

constexpr std::string_view kCStart = R"(// Build with: cc main.c $(pkg-config --cflags --libs tensorflow)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

static TF_Status* status;
static TF_Graph* graph;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TF_Output find(const char* node, int index) {
  TF_Output output = {TF_GraphOperationByName(graph, node), index};
  return output;
}

)";

constexpr std::string_view kCZeros =
    R"(static TF_Tensor* zeros(TF_DataType type, const int64_t* shape, int rank, size_t count) {
  TF_Tensor* tensor = TF_AllocateTensor(type, shape, rank, count * TF_DataTypeSize(type));
  memset(TF_TensorData(tensor), 0, TF_TensorByteSize(tensor));
  return tensor;
}

)";

constexpr std::string_view kCStrings =
    R"(static TF_Tensor* strings(const int64_t* shape, int rank, size_t count, const char* text, size_t size) {
  TF_Tensor* tensor = TF_AllocateTensor(TF_STRING, shape, rank, count * sizeof(TF_TString));
  TF_TString* items = TF_TensorData(tensor);
  for (size_t i = 0; i < count; ++i) {
    TF_StringInit(&items[i]);
    TF_StringAssignView(&items[i], text, size);
  }
  return tensor;
}

)";

constexpr std::string_view kCMain = R"(int main(void) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_SetConfig(options, "\x38\x01", 2, status);  // allow_soft_placement: the CPU stands in for a GPU.
)";

constexpr std::string_view kCImport =
    R"(  if (file == NULL || fseek(file, 0, SEEK_END) != 0) return perror("cannot read the graph"), 1;
  size_t size = (size_t)ftell(file);
  void* bytes = malloc(size);
  rewind(file);
  TF_Buffer graph_def = {bytes, fread(bytes, 1, size, file), NULL};
  fclose(file);
  TF_ImportGraphDefOptions* import_options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, &graph_def, import_options, status);
  check();
  TF_DeleteImportGraphDefOptions(import_options);
  free(bytes);
  TF_Session* session = TF_NewSession(graph, options, status);
)";

constexpr std::string_view kCEnd = R"(    printf("%s: shape [", names[i]);
    for (int axis = 0; axis < TF_NumDims(results[i]); ++axis) printf(axis ? ", %lld" : "%lld", (long long)TF_Dim(results[i], axis));
    printf("]");
    if (TF_TensorType(results[i]) == TF_FLOAT && TF_TensorElementCount(results[i]) > 0) {
      printf(", first value %g", *(const float*)TF_TensorData(results[i]));
    }
    printf("\n");
    TF_DeleteTensor(results[i]);
  }
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
)";

constexpr std::string_view kCcStart = R"(// Build with: c++ -std=c++17 main.cc $(pkg-config --cflags --libs runnel)
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <memory>
#include <vector>

#include "tensorflow/cc/saved_model/loader.h"
#include "tensorflow/core/platform/env.h"
#include "tensorflow/core/public/session.h"

namespace tf = tensorflow;

void Check(const tf::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::exit(1);
}

int main() {
  tf::SessionOptions options;
  options.config.set_allow_soft_placement(true);
)";

// Question marks could form trigraphs. Octal escapes end after three digits, unlike hexadecimal ones.
std::string Literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  }
  return literal + '"';
}

std::string Literals(const std::vector<std::string>& texts) {
  std::vector<std::string> literals;
  for (const std::string& text : texts) literals.push_back(Literal(text));
  return Join(literals);
}

std::string SizesOf(const Tensor& tensor) {
  const std::string shape = ShapeText(tensor.shape());
  return "{" + shape.substr(1, shape.size() - 2) + "}";
}

// "FLOAT", as in TF_FLOAT and DT_FLOAT.
std::string TypeWord(DataType type) {
  std::string word = DataTypeString(type);
  for (char& c : word) c = static_cast<char>(std::toupper(c));
  return word;
}

std::string_view FirstText(const Tensor& tensor) {
  return tensor.NumElements() > 0 ? tensor.base<tstring>()->view() : "";
}

std::string COutput(const std::string& tensor) {
  const size_t colon = tensor.rfind(':');
  return fmt::format("find({}, {})", Literal(tensor.substr(0, colon)), std::atoi(tensor.c_str() + colon + 1));
}

std::string CValue(const Tensor& tensor) {
  const std::string shape = fmt::format("{}, {}, {}", tensor.dims() == 0 ? "NULL" : "(int64_t[])" + SizesOf(tensor),
                                        tensor.dims(), tensor.NumElements());
  if (tensor.dtype() != DT_STRING) return fmt::format("zeros(TF_{}, {})", TypeWord(tensor.dtype()), shape);
  return fmt::format("strings({}, {}, {})", shape, Literal(FirstText(tensor)), FirstText(tensor).size());
}

std::string CLoad(const ModelSummary& summary) {
  std::string code;
  if (summary.format == ModelFormat::kSavedModel) {
    code = fmt::format(
        "  const char* tags[] = {{{}}};\n  TF_Session* session = TF_LoadSessionFromSavedModel(\n      options, NULL, "
        "{}, tags, {}, graph, NULL, status);\n",
        summary.tags.empty() ? "NULL" : Literals(summary.tags), Literal(summary.path), summary.tags.size());
  } else if (summary.format == ModelFormat::kGraphDef && !summary.is_text) {
    code = fmt::format("  FILE* file = fopen({}, \"rb\");\n{}", Literal(summary.path), kCImport);
  } else {
    Fail(
        "the C API reads only SavedModels and binary GraphDefs; make one with `runnel {} MODEL -o graph.pb`, or use "
        "--code cc",
        summary.format == ModelFormat::kGraphDef ? "convert" : "freeze");
  }
  code += "  check();\n";
  for (const SetupRun& run : summary.setup) {
    const bool fed = !run.feed.empty();
    code += fmt::format("  {{\n    const TF_Operation* target = find({}, 0).oper;\n", Literal(run.target));
    if (fed)
      code += fmt::format("    TF_Output input = {};\n    TF_Tensor* value = {};\n", COutput(run.feed),
                          CValue(Tensor(run.text)));
    code +=
        fmt::format("    TF_SessionRun(session, NULL, {}, NULL, NULL, 0, &target, 1, NULL, status);\n    check();\n",
                    fed ? "&input, &value, 1" : "NULL, NULL, 0");
    code += fed ? "    TF_DeleteTensor(value);\n  }\n" : "  }\n";
  }
  return code;
}

std::string CProgram(const Call& call) {
  std::vector<std::string> inputs;
  std::vector<std::string> values;
  std::vector<std::string> outputs;
  for (const auto& [tensor, value] : call.feeds()) {
    inputs.push_back(COutput(tensor));
    values.push_back(CValue(value));
  }
  for (const std::string& tensor : call.fetches()) outputs.push_back(COutput(tensor));
  const auto array = [](const char* declaration, const std::vector<std::string>& items) {
    return fmt::format("  {}[] = {{\n      {},\n  }};\n", declaration, Join(items, ",\n      "));
  };

  std::string body = CLoad(call.model().summary()) + "\n";
  if (!inputs.empty())
    body +=
        array("TF_Output inputs", inputs) + "  // Put your own data into these.\n" + array("TF_Tensor* values", values);
  body += array("TF_Output outputs", outputs);
  body += fmt::format(
      "  TF_Tensor* results[{0}];\n  TF_SessionRun(session, NULL, {1}, {2}, outputs, results, {0}, NULL, 0, NULL, "
      "status);\n  check();\n",
      outputs.size(), inputs.empty() ? "NULL, NULL" : "inputs, values", inputs.size());
  if (!inputs.empty())
    body += fmt::format("  for (int i = 0; i < {}; ++i) TF_DeleteTensor(values[i]);\n", inputs.size());
  body += fmt::format("\n  const char* names[] = {{{}}};\n  for (int i = 0; i < {}; ++i) {{\n",
                      Literals(NamesOf(call.signature().outputs)), outputs.size());
  const auto if_used = [&](const char* use, std::string_view definition) {
    return body.find(use) != std::string::npos ? definition : "";
  };
  return fmt::format("{}{}{}{}{}{}", kCStart, if_used(" zeros(", kCZeros), if_used(" strings(", kCStrings), kCMain,
                     body, kCEnd);
}

std::string CcLoad(const ModelSummary& summary) {
  std::string code;
  if (summary.format == ModelFormat::kSavedModel) {
    code = fmt::format(
        "  tf::SavedModelBundle model;\n  Check(tf::LoadSavedModel(options, tf::RunOptions(), {}, {{{}}}, &model));\n  "
        "tf::Session* session = model.GetSession();\n",
        Literal(summary.path), Literals(summary.tags));
  } else {
    const bool is_meta = summary.format == ModelFormat::kMetaGraph;
    code = fmt::format(
        "  tf::{}GraphDef graph;\n  Check(tf::Read{}Proto(tf::Env::Default(), {}, &graph));\n  "
        "std::unique_ptr<tf::Session> session(tf::NewSession(options));\n  Check(session->Create(graph{}));\n",
        is_meta ? "Meta" : "", summary.is_text ? "Text" : "Binary", Literal(summary.path),
        is_meta ? ".graph_def()" : "");
  }
  for (const SetupRun& run : summary.setup) {
    const std::string feed =
        run.feed.empty() ? "" : fmt::format("{{{}, tf::Tensor({})}}", Literal(run.feed), Literal(run.text));
    code += fmt::format("  Check(session->Run({{{}}}, {{}}, {{{}}}, nullptr));\n", feed, Literal(run.target));
  }
  return code;
}

std::string CcProgram(const Call& call) {
  std::string code = std::string(kCcStart) + CcLoad(call.model().summary()) +
                     (call.feeds().empty() ? "" : "\n  // Put your own data into these.\n");
  std::vector<std::string> feeds;
  for (const auto& [tensor, value] : call.feeds()) {
    const std::string name = fmt::format("input{}", feeds.size());
    code += fmt::format("  tf::Tensor {}(tf::DT_{}, tf::TensorShape({}));\n", name, TypeWord(value.dtype()),
                        value.dims() == 0 ? "{}" : SizesOf(value));
    code += value.dtype() == DT_STRING ? fmt::format("  {}.flat<tf::tstring>().setConstant(tf::tstring({}, {}));\n",
                                                     name, Literal(FirstText(value)), FirstText(value).size())
                                       : fmt::format("  std::memset({0}.data(), 0, {0}.TotalBytes());\n", name);
    feeds.push_back(fmt::format("{{{}, {}}}", Literal(tensor), name));
  }
  code += fmt::format(
      "\n  const std::vector<std::string> outputs = {{{}}};\n  std::vector<tf::Tensor> results;\n  "
      "Check(session->Run({{{}}}, outputs, {{}}, &results));\n",
      Literals(call.fetches()), Join(feeds));
  for (size_t i = 0; i < call.signature().outputs.size(); ++i) {
    code += fmt::format("  std::cout << {} << results[{}].DebugString() << \"\\n\";\n",
                        Literal(call.signature().outputs[i].name + ": "), i);
  }
  return code + "}\n";
}

}  // namespace

void PrintCode(const Options& options) {
  Call call(options);
  if (call.model().summary().format == ModelFormat::kHubModule)
    Fail("the C and C++ APIs do not set up a TF-Hub module; make a graph of it with `runnel freeze MODEL -o graph.pb`");
  call.MakeUpInputs();
  Print(options.code == "c" ? CProgram(call) : CcProgram(call));
}

}  // namespace runnel::cli
