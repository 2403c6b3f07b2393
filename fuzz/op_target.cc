// One op of any registered type, with arbitrary attributes and inputs. The input is the op's name, a space, and
// choices.

#include <algorithm>
#include <map>

#include "choices.h"
#include "graph/attr_conversion.h"
#include "ops/op.h"
#include "runnel/op_registry.h"
#include "runnel/proto/graph.pb.h"
#include "targets.h"

namespace runnel::fuzz {
namespace {

// What makes the handle or variant that an op takes, by a word in the op's name. Anything else takes a variable.
constexpr std::pair<std::string_view, std::string_view> kMakers[] = {
    {"TensorList", "TensorListFromTensor"},
    {"TensorList", "TensorListReserve"},
    {"TensorArray", "TensorArrayV3"},
    {"TensorMap", "TensorMapInsert"},
    {"TensorMap", "EmptyTensorMap"},
    {"Optional", "OptionalFromValue"},
    {"Ragged", "RaggedTensorToVariant"},
    {"Sparse", "SerializeSparse"},
    {"Stack", "StackV2"},
    {"Table", "HashTableV2"},
    {"Table", "MutableHashTableOfTensorsV2"},
    {"Table", "MutableDenseHashTableV2"},
    {"Queue", "PaddingFIFOQueueV2"},
    {"Queue", "PriorityQueueV2"},
    {"Queue", "RandomShuffleQueue"},
    {"Barrier", "Barrier"},
    {"Accumulator", "ResourceConditionalAccumulator"},
    {"Accumulator", "SparseConditionalAccumulator"},
    {"Mutex", "MutexV2"},
    {"Iterator", "AnonymousIterator"},
    {"Iterator", "TensorSliceDataset"},
};

const std::vector<std::string_view>& OpNames() {
  static const std::vector<std::string_view> names = [] {
    std::vector<std::string_view> found;
    for (const OpRecord* record : AllOpRecords()) {
      if (!record->name.starts_with('_')) found.push_back(record->name);
    }
    std::ranges::sort(found);
    return found;
  }();
  return names;
}

class GraphMaker {
 public:
  explicit GraphMaker(std::string_view bytes) : choices_(bytes), usual_shape_(choices_.SmallShape()) {}

  const GraphDef& graph() const { return graph_; }

  // Returns the node's name, and leaves the type of its first output in `type`.
  std::string AddOp(std::string_view op, DataType* type = nullptr) {
    const OpDef* def = OpRegistry::Global()->FindOpDef(op);
    Require(def != nullptr && ++ops_ < kMostOps, "cannot add {}", op);
    Attrs attrs;
    for (const OpDef::AttrDef& attr : def->attr()) attrs.Set(attr.name(), ChooseAttr(attr));
    std::vector<DataType> types;
    for (const OpDef::ArgDef& arg : def->input_arg()) ArgTypes(arg, attrs, types);
    std::vector<std::string> inputs;
    for (const DataType input : types) inputs.push_back(AddInput(op, input));
    types.clear();
    for (const OpDef::ArgDef& arg : def->output_arg()) ArgTypes(arg, attrs, types);
    if (type != nullptr && !types.empty()) *type = types[0];
    return AddNode(op, inputs, attrs);
  }

 private:
  static constexpr int kMostOps = 8;

  std::string AddNode(std::string_view op, const std::vector<std::string>& inputs, const Attrs& attrs) {
    NodeDef& node = *graph_.add_node();
    node.set_name(Format("n{}", graph_.node_size()));
    node.set_op(std::string(op));
    for (const std::string& input : inputs) node.add_input(input);
    for (const auto& [name, attr] : attrs.entries()) AttrToProto(attr, &(*node.mutable_attr())[name]);
    return node.name();
  }

  // Many ops want several inputs of one shape, or scalars.
  Tensor ChooseTensor(DataType type) {
    const size_t kind = choices_.Below(4);
    return choices_.Values(type, kind == 0 ? usual_shape_ : kind == 1 ? TensorShape() : choices_.SmallShape());
  }

  std::string AddConstant(const Tensor& value) {
    return AddNode("Const", {}, {{"dtype", value.dtype()}, {"value", value}});
  }

  std::string AddInput(std::string_view op, DataType type) {
    if (!IsRefType(type) && type != DT_RESOURCE && type != DT_VARIANT) return AddConstant(ChooseTensor(type));
    for (const auto& [word, maker] : kMakers) {
      if (op.find(word) == std::string_view::npos || choices_.OneIn(3)) continue;
      const int before = graph_.node_size();
      DataType made = DT_INVALID;
      std::string name = AddOp(maker, &made);
      if (made == type) return name;
      graph_.mutable_node()->DeleteSubrange(before, graph_.node_size() - before);
    }
    if (type == DT_VARIANT) return AddOp("TensorListFromTensor");
    const Tensor value = ChooseTensor(IsRefType(type) ? BaseType(type) : usual_type_);
    const std::string variable = AddNode(IsRefType(type) ? "VariableV2" : "VarHandleOp", {},
                                         {{"dtype", value.dtype()}, {"shape", value.shape()}});
    if (IsRefType(type)) return AddNode("Assign", {variable, AddConstant(value)}, {{"T", value.dtype()}});
    const std::string assign = AddNode("AssignVariableOp", {variable, AddConstant(value)}, {{"dtype", value.dtype()}});
    return AddNode("Identity", {variable, "^" + assign}, {{"T", DT_RESOURCE}});
  }

  DataType ChooseType(const OpDef::AttrDef& attr) {
    const auto& allowed = attr.allowed_values().list().type();
    if (!choices_.OneIn(2) && (allowed.empty() || std::ranges::count(allowed, usual_type_) > 0)) return usual_type_;
    return allowed.empty() ? choices_.Type() : static_cast<DataType>(choices_.Pick(allowed));
  }

  // Lists mostly have one length, which is also that of the list arguments.
  template <class Make>
  Attr ChooseList(const OpDef::AttrDef& attr, size_t usual, Make make) {
    const size_t length = choices_.OneIn(4) ? choices_.Below(9) : usual;
    std::vector<decltype(make())> list;
    while (list.size() < std::max<size_t>(length, attr.minimum())) list.push_back(make());
    return list;
  }

  Attr ChooseAttr(const OpDef::AttrDef& attr) {
    if (attr.has_default_value() && !choices_.OneIn(3)) return AttrFromProto(attr.default_value());
    const std::string& kind = attr.type();
    const auto& words = attr.allowed_values().list().s();
    if (kind == "type") return ChooseType(attr);
    if (kind == "bool") return choices_.OneIn(2);
    if (kind == "float") return choices_.Real();
    if (kind == "string") return words.empty() ? choices_.Text() : choices_.Pick(words);
    if (kind == "shape") return choices_.PartialShape();
    if (kind == "tensor") return ChooseTensor(usual_type_);
    if (kind == "func") return FunctionAttr{"missing"};
    if (kind == "int") {
      if (attr.name().starts_with('N')) return std::max<int64_t>(usual_length_, attr.minimum());
      const int64_t value = choices_.Int();
      return attr.has_minimum() ? std::max(value, attr.minimum()) : value;
    }
    if (kind == "list(int)") return ChooseList(attr, 4, [&] { return choices_.OneIn(2) ? choices_.Int() : 1; });
    if (kind == "list(type)") return ChooseList(attr, usual_length_, [&] { return ChooseType(attr); });
    if (kind == "list(float)")
      return ChooseList(attr, usual_length_, [&] { return static_cast<float>(choices_.Real()); });
    if (kind == "list(string)") return ChooseList(attr, usual_length_, [&] { return choices_.Text(); });
    if (kind == "list(shape)") return ChooseList(attr, usual_length_, [&] { return choices_.PartialShape(); });
    return {};
  }

  Choices choices_;
  const TensorShape usual_shape_;
  const DataType usual_type_ = choices_.Type();
  const int64_t usual_length_ = 1 + static_cast<int64_t>(choices_.Below(3));
  int ops_ = 0;
  GraphDef graph_;
};

void Run(std::string_view bytes) {
  const std::string_view name = bytes.substr(0, bytes.find(' '));
  const auto op = std::ranges::lower_bound(OpNames(), name);
  if (op == OpNames().end()) return;
  GraphMaker maker(bytes.substr(name.size()));
  if (Attempt([&] { maker.AddOp(*op); })) ExerciseGraph(maker.graph());
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const std::string_view op : OpNames()) {
    seeds.push_back(Format("{} {}", op, Choices::RandomBytes(200, static_cast<unsigned>(seeds.size()))));
  }
  return seeds;
}

// Keeps the op, and changes a few choices or all from some point on.
void Mutate(std::string& bytes, unsigned seed) {
  const std::string random = Choices::RandomBytes(256, seed);
  Choices choices(random);
  const size_t start = std::min(bytes.find(' '), bytes.size()) + 1;
  bytes.resize(start + 200, ' ');
  for (int changes = 1 + static_cast<int>(choices.Below(3)); changes > 0; --changes) {
    const size_t at = choices.Below(choices.OneIn(2) ? 200 : 50);
    const size_t count = choices.OneIn(4) ? 200 - at : 1;
    bytes.replace(start + at, count, random, choices.Below(50), count);
  }
}

}  // namespace

const Target kOpTarget{"op", Run, Seeds, Mutate};

}  // namespace runnel::fuzz
