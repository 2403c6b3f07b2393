#include "ops/answers.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/tensor_util.h"
#include "formats/proto_io.h"

namespace runnel::test {
namespace {

template <class T = std::string>
T Next(std::istream& words) {
  T value{};
  Require(static_cast<bool>(words >> value), "the line is too short");
  return value;
}

std::string Rest(std::istream& words) {
  std::string rest;
  std::getline(words, rest);
  return rest;
}

const char* FieldOf(DataType type) {
  switch (type) {
    case DT_DOUBLE:
      return "double_val";
    case DT_COMPLEX128:
      return "dcomplex_val";
    case DT_STRING:
      return "string_val";
    case DT_BOOL:
      return "bool_val";
    case DT_INT64:
      return "int64_val";
    case DT_UINT32:
      return "uint32_val";
    case DT_UINT64:
      return "uint64_val";
    default:
      return "int_val";
  }
}

Tensor ReadTensor(std::istream& words) {
  DataType type = DT_INVALID;
  Require(DataTypeFromString(Next(words), &type), "the type is unknown");
  DataType written = DataTypeIsComplex(type) ? DT_COMPLEX128 : type;
  if (DataTypeIsFloating(type)) written = DT_DOUBLE;
  TensorProto sizes;
  ParseTextProto("int64_val: " + Next(words), sizes, "the shape");
  TensorProto proto;
  ParseTextProto(Format("{}: [{}]", FieldOf(written), Rest(words)), proto, "the values");
  proto.set_dtype(written);
  for (const int64_t size : sizes.int64_val()) proto.mutable_tensor_shape()->add_dim()->set_size(size);
  Tensor tensor;
  Require(tensor.FromProto(proto), "the values do not fit the shape");
  return CastTo(tensor, type);
}

void ReadNode(std::istream& words, NodeDef& node) {
  node.set_name(Next(words));
  node.set_op(Next(words));
  for (std::string input; words >> input && input != "|";) node.add_input(input);
  for (std::string key, value; words >> key && std::getline(words, value, '|');)
    ParseTextProto(value, (*node.mutable_attr())[key], key);
}

void ReadPartOfRun(const std::string& keyword, std::istream& words, const Session::Feeds& inputs, RecordedRun& run) {
  if (keyword == "feed") {
    const std::string node = Next(words);
    const auto input = std::ranges::find(inputs, Next(words), &Session::Feeds::value_type::first);
    Require(input != inputs.end(), "there is no such input");
    run.feeds.emplace_back(node, input->second);
  } else if (keyword == "keep") {
    Next(words);
    run.kept_for.push_back(Next(words));
  } else if (keyword == "want") {
    Require(run.wanted.size() < run.fetches.size() && run.fetches[run.wanted.size()] == Next(words),
            "this is not the next fetch");
    run.wanted.push_back(ReadTensor(words));
  } else {
    Require(keyword == "fails", "'{}' is no keyword", keyword);
    run.code = static_cast<StatusCode>(Next<int>(words));
  }
}

void ReadPartOfCase(const std::string& keyword, std::istream& words, int line, RecordedCase& recorded) {
  if (keyword == "case") {
    recorded.title = Next(words);
    recorded.graph.mutable_versions()->set_producer(Next<int>(words));
    recorded.tolerance = {.ulps = Next<double>(words), .floor = Next<double>(words)};
  } else if (keyword == "function") {
    ParseTextProto(Rest(words), *recorded.graph.mutable_library()->add_function(), "the function");
  } else if (keyword == "input") {
    const std::string name = Next(words);
    recorded.inputs.emplace_back(name, ReadTensor(words));
  } else if (keyword == "node") {
    ReadNode(words, *recorded.graph.add_node());
  } else if (keyword == "run") {
    RecordedRun& run = recorded.runs.emplace_back();
    run.line = line;
    for (std::string name; words >> name;)
      name.starts_with('^') ? run.targets.push_back(name.substr(1)) : run.fetches.push_back(name);
  } else {
    Require(!recorded.runs.empty(), "'{}' is outside a run", keyword);
    ReadPartOfRun(keyword, words, recorded.inputs, recorded.runs.back());
  }
}

// The half types are computed in float and rounded, so they get an eighth of the steps.
double EpsilonOf(DataType type) {
  if (type == DT_HALF) return 0x1p-10 / 8;
  if (type == DT_BFLOAT16) return 0x1p-7 / 8;
  return type == DT_DOUBLE || type == DT_COMPLEX128 ? DBL_EPSILON : FLT_EPSILON;
}

bool Agree(double got, double want, double allowed, bool signed_zeros) {
  if (std::isnan(want)) return std::isnan(got);
  if (got == want) return !signed_zeros || std::signbit(got) == std::signbit(want);
  return std::isfinite(want) && std::abs(got - want) <= allowed;
}

}  // namespace

std::vector<RecordedCase> ReadAnswers(const std::filesystem::path& file) {
  std::ifstream lines(file);
  Require(lines.is_open(), "cannot open {}", file.string());
  std::vector<RecordedCase> cases;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    std::istringstream words(line);
    std::string keyword;
    if (!(words >> keyword) || keyword == "#") continue;
    if (keyword == "case" || cases.empty()) cases.emplace_back();
    const Status status = Catch([&] { ReadPartOfCase(keyword, words, number, cases.back()); });
    Require(status.ok(), "{}:{}: {}", file.string(), number, status.message());
  }
  return cases;
}

std::string Difference(const Tensor& got, const Tensor& want, Tolerance tolerance) {
  constexpr int kShown = 40;
  const auto both = [&] { return Format("got {}, want {}", got.DebugString(kShown), want.DebugString(kShown)); };
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) return both();
  const bool is_complex = DataTypeIsComplex(want.dtype());
  if (!is_complex && !DataTypeIsFloating(want.dtype())) return SameContents(got, want) ? "" : both();

  const Tensor wide_got = CastTo(got, is_complex ? DT_COMPLEX128 : DT_DOUBLE);
  const Tensor wide_want = CastTo(want, wide_got.dtype());
  const int64_t parts = is_complex ? 2 : 1;
  std::ostringstream wrong;
  wrong.precision(17);
  for (int64_t i = 0; i < want.NumElements() * parts; ++i) {
    const double a = wide_got.base<double>()[i];
    const double b = wide_want.base<double>()[i];
    const double modulus = is_complex ? std::abs(wide_want.base<complex128>()[i / 2]) : 0;
    const double size = std::max({std::abs(b), std::isfinite(modulus) ? modulus : 0, tolerance.floor});
    if (!Agree(a, b, tolerance.ulps * EpsilonOf(want.dtype()) * size, tolerance.floor == 0))
      wrong << "[" << i / parts << "] is " << a << ", not " << b << "; ";
  }
  return wrong.str();
}

}  // namespace runnel::test
