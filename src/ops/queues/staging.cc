// Staging areas: tuples in a line, or under int64 keys. They have no handle; ops meet through their shared name.

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "ops/queues/queue.h"
#include "ops/state/handles.h"

namespace runnel {
namespace {

int64_t BytesOf(const Tuple& tuple) {
  int64_t bytes = 0;
  for (const Tensor& component : tuple) bytes += IsAbsent(component) ? 0 : static_cast<int64_t>(component.TotalBytes());
  return bytes;
}

struct Area final : Resource {
  explicit Area(const Attrs& attrs) : capacity(attrs.Int("capacity")), memory_limit(attrs.Int("memory_limit")) {}

  const int64_t capacity;  // Both are 0 for no limit.
  const int64_t memory_limit;

  std::mutex mutex;  // Guards the rest.
  std::condition_variable changed;
  std::map<int64_t, Tuple> complete;  // A line's keys count up.
  std::map<int64_t, Tuple> incomplete;
  int64_t bytes = 0;
};

// The node's area, locked. Others are told of a change when this ends.
class OpenArea {
 public:
  explicit OpenArea(KernelContext& k)
      : control_(k.control()),
        handle_(NodeResource(k, true, [&] { return std::make_shared<Area>(k.attrs()); })),
        area_(ResourceOf<Area>(handle_, "staging area")),
        lock_(area_.mutex) {}
  ~OpenArea() { area_.changed.notify_all(); }

  Area* operator->() { return &area_; }
  void Wait(FunctionRef<bool()> ready) { control_.Wait(area_.changed, lock_, ready); }

  void WaitForRoom(int64_t bytes, bool completes) {
    const int64_t limit = area_.memory_limit;
    if (limit > 0 && bytes > limit) {
      Fail(StatusCode::kResourceExhausted, "{} bytes exceed the staging area's memory_limit of {}", bytes, limit);
    }
    Wait([&] {
      return (limit == 0 || area_.bytes + bytes <= limit) &&
             (!completes || area_.capacity == 0 || area_.complete.size() < area_.capacity);
    });
  }

 private:
  const RunControl& control_;
  const Tensor handle_;
  Area& area_;
  std::unique_lock<std::mutex> lock_;
};

void Stage(KernelContext& k) {
  Tuple tuple = OwnedTuple(k, 0);
  const int64_t bytes = BytesOf(tuple);
  OpenArea area(k);
  area.WaitForRoom(bytes, true);
  area->complete.emplace(area->complete.empty() ? 0 : area->complete.rbegin()->first + 1, std::move(tuple));
  area->bytes += bytes;
}

void Unstage(KernelContext& k) {
  OpenArea area(k);
  area.Wait([&] { return !area->complete.empty(); });
  const auto first = area->complete.begin();
  SetOutputTuple(k, 0, first->second);
  area->bytes -= BytesOf(first->second);
  area->complete.erase(first);
}

void StagePeek(KernelContext& k) {
  const int64_t index = ScalarInt(k.input(0));
  Require(index >= 0, "the index must not be negative, but is {}", index);
  OpenArea area(k);
  area.Wait([&] { return index < area->complete.size(); });
  SetOutputTuple(k, 0, std::next(area->complete.begin(), index)->second);
}

// The components that an input picks from `count`; there must be `picked` of them, in order.
Dims ComponentIndices(const Tensor& input, size_t picked, size_t count) {
  const Dims indices = IntsOf(input);
  Require(indices.size() == picked, "there are {} indices for {} values", indices.size(), picked);
  for (size_t i = 0; i < picked; ++i) {
    Require(indices[i] > (i > 0 ? indices[i - 1] : -1) && indices[i] < count,
            "the indices {} must increase and be in [0, {})", indices, count);
  }
  return indices;
}

void MapStage(KernelContext& k) {
  const int64_t key = ScalarInt(k.input(0));
  const std::vector<DataType>& types = k.attrs().Types("dtypes");
  const Dims indices = ComponentIndices(k.input(1), k.num_inputs() - 2, types.size());
  Tuple values = OwnedTuple(k, 2);
  const int64_t bytes = BytesOf(values);
  OpenArea area(k);
  const bool whole = values.size() == types.size();
  const auto staged = [&] {
    const auto found = area->incomplete.find(key);
    return whole || found == area->incomplete.end() ? Tuple(types.size(), Tensor(DT_INVALID)) : found->second;
  };
  area.WaitForRoom(bytes, std::ranges::count_if(staged(), IsAbsent) == values.size());
  Tuple tuple = staged();
  for (size_t i = 0; i < values.size(); ++i) {
    Require(indices[i] < tuple.size() && IsAbsent(tuple[indices[i]]), "key {} cannot take a value for component {}",
            key, indices[i]);
    tuple[indices[i]] = std::move(values[i]);
  }
  area->bytes += bytes;
  if (std::ranges::any_of(tuple, IsAbsent)) {
    area->incomplete[key] = std::move(tuple);
    return;
  }
  if (!whole) area->incomplete.erase(key);
  // A key that is already there keeps its value.
  if (!area->complete.emplace(key, tuple).second) area->bytes -= BytesOf(tuple);
}

// Gives some components of the key at input 0 or, if there is no such input, of the lowest key.
template <bool kRemove>
void MapGet(KernelContext& k) {
  const bool keyed = k.num_inputs() == 2;
  OpenArea area(k);
  const auto find = [&] { return keyed ? area->complete.find(ScalarInt(k.input(0))) : area->complete.begin(); };
  area.Wait([&] { return find() != area->complete.end(); });
  const auto entry = find();
  auto& [key, tuple] = *entry;
  const int first = keyed ? 0 : 1;
  const Dims indices = ComponentIndices(k.input(k.num_inputs() - 1), k.num_outputs() - first, tuple.size());
  Tuple values;
  for (const int64_t index : indices) {
    Require(!IsAbsent(tuple[index]), "component {} of key {} has already been removed", index, key);
    values.push_back(tuple[index]);
  }
  if (!keyed) k.set_output(0, Tensor(key));
  SetOutputTuple(k, first, values);
  if (!kRemove) return;
  area->bytes -= BytesOf(values);
  for (const int64_t index : indices) tuple[index] = Tensor(DT_INVALID);
  if (std::ranges::all_of(tuple, IsAbsent)) area->complete.erase(entry);
}

void Size(KernelContext& k) { *k.output(0).base<int32_t>() = static_cast<int32_t>(OpenArea(k)->complete.size()); }

void IncompleteSize(KernelContext& k) {
  *k.output(0).base<int32_t>() = static_cast<int32_t>(OpenArea(k)->incomplete.size());
}

void Clear(KernelContext& k) {
  OpenArea area(k);
  area->complete.clear();
  area->incomplete.clear();
  area->bytes = 0;
}

const OpRecord kOps[] = {
    {.name = "Stage", .shape = NoShapes, .run = Stage, .flags = kWaitsForRoom | kWakes},
    {.name = "Unstage", .shape = NoShapes, .run = Unstage, .flags = kBlocks | kWakes},
    {.name = "StagePeek", .shape = NoShapes, .run = StagePeek, .flags = kBlocks},
    {.name = "StageSize", .shape = ScalarShapes, .run = Size},
    {.name = "StageClear", .shape = NoShapes, .run = Clear, .flags = kWakes},
    {.name = "MapStage", .shape = NoShapes, .run = MapStage, .flags = kWaitsForRoom | kWakes},
    {.name = "MapPeek", .shape = NoShapes, .run = MapGet<false>, .flags = kBlocks},
    {.name = "MapUnstage", .shape = NoShapes, .run = MapGet<true>, .flags = kBlocks | kWakes},
    {.name = "MapUnstageNoKey", .shape = NoShapes, .run = MapGet<true>, .flags = kBlocks | kWakes},
    {.name = "MapSize", .shape = ScalarShapes, .run = Size},
    {.name = "MapIncompleteSize", .shape = ScalarShapes, .run = IncompleteSize},
    {.name = "MapClear", .shape = NoShapes, .run = Clear, .flags = kWakes},
    {.name = "OrderedMapStage", .shape = NoShapes, .run = MapStage, .flags = kWaitsForRoom | kWakes},
    {.name = "OrderedMapPeek", .shape = NoShapes, .run = MapGet<false>, .flags = kBlocks},
    {.name = "OrderedMapUnstage", .shape = NoShapes, .run = MapGet<true>, .flags = kBlocks | kWakes},
    {.name = "OrderedMapUnstageNoKey", .shape = NoShapes, .run = MapGet<true>, .flags = kBlocks | kWakes},
    {.name = "OrderedMapSize", .shape = ScalarShapes, .run = Size},
    {.name = "OrderedMapIncompleteSize", .shape = ScalarShapes, .run = IncompleteSize},
    {.name = "OrderedMapClear", .shape = NoShapes, .run = Clear, .flags = kWakes},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
