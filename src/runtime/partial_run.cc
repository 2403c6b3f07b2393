#include "runtime/partial_run.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "compiler/import/source.h"
#include "ops/stored_inputs.h"
#include "runnel/graph.h"
#include "runnel/tensor_id.h"
#include "runtime/run_metadata.h"

namespace runnel {
namespace {

using Slot = std::pair<const Node*, int>;

std::string NameOf(const Slot& slot) {
  return slot.first != nullptr ? TensorId(slot.first->name(), slot.second).ToString() : "a null operation";
}

std::unique_lock<std::mutex> Lock(std::mutex* mutex) {
  return mutex != nullptr ? std::unique_lock(*mutex) : std::unique_lock<std::mutex>();
}

// One of the `unfed` slots that `nodes` read, if there is any.
std::optional<Slot> MissingFeed(Span<const Node* const> nodes, const std::set<Slot>& unfed) {
  for (const Node* node : nodes) {
    for (const Edge* edge : node->in_edges()) {
      if (const Slot slot(edge->src(), edge->src_output()); unfed.contains(slot)) return slot;
    }
  }
  return std::nullopt;
}

bool MayHaveEffect(const Node& node) {
  const OpRecord* record = FindOpRecord(node.type_string());
  if (record != nullptr && (record->flags & kReadOnly) != 0) return false;
  return node.op_def().is_stateful() || std::ranges::any_of(node.input_types(), IsRefType);
}

void CheckFeed(const Slot& slot, const Tensor& value) {
  const DataType wanted = BaseType(slot.first->output_type(slot.second));
  Require(value.IsInitialized(), "the feed of '{}' has no tensor", NameOf(slot));
  Require(value.dtype() == wanted, "the input '{}' wants a tensor of type {}, but is fed one of type {}", NameOf(slot),
          wanted, value.dtype());
}

// Tells `part` what earlier calls have settled, and returns the tensors of its feeds.
std::vector<const Tensor*> AddKnown(const std::map<Slot, std::optional<Tensor>>& values, ir::Part& part) {
  std::vector<const Tensor*> feeds;
  for (const auto& [slot, value] : values) {
    const auto [node, index] = slot;
    if (!value) {
      part.dead.push_back({node, index});
    } else if (index == kControlSlot) {
      part.ended.push_back(node);
    } else {
      part.feeds.push_back({node, index});
      part.feed_types.push_back(value->dtype() == DT_RESOURCE ? node->output_type(index) : value->dtype());
      feeds.push_back(&*value);
    }
  }
  return feeds;
}

}  // namespace

PartialRun::PartialRun(GraphSession& session, std::mutex* graph_mutex, const RunSpec& whole)
    : session_(session), graph_mutex_(graph_mutex) {
  for (const Slot& feed : SlotsOf(whole.feeds))
    Require(progress_.unfed.insert(feed).second, "'{}' is fed twice", NameOf(feed));
  for (const Slot& fetch : SlotsOf(whole.fetches)) progress_.unfetched.insert(fetch);
  progress_.unrun_targets.assign(whole.targets.begin(), whole.targets.end());
  const auto lock = Lock(graph_mutex_);
  const std::vector<const Node*> nodes = NodesNeededBy(session.graph(), whole);
  unrun_.insert(nodes.begin(), nodes.end());
  FindLoops(nodes);
}

std::vector<Slot> PartialRun::SlotsOf(Span<const Endpoint> endpoints) {
  std::vector<Slot> slots;
  for (const auto& [node, index] : endpoints) slots.emplace_back(node, index);
  return slots;
}

void PartialRun::FindLoops(Span<const Node* const> nodes) {
  const auto counts = [&](const Edge* edge) { return unrun_.contains(edge->src()) && !edge->src()->IsNextIteration(); };
  struct Place {
    int64_t waiting = 0;
    int depth = 0;
    std::string_view loop;
  };
  std::unordered_map<const Node*, Place> places;
  std::vector<const Node*> ready;
  for (const Node* node : nodes) {
    places[node].waiting = std::count_if(node->in_edges().begin(), node->in_edges().end(), counts);
    if (places[node].waiting == 0) ready.push_back(node);
  }
  while (!ready.empty()) {
    const Node* node = ready.back();
    ready.pop_back();
    Place place = places[node];
    if (node->IsEnter() && place.depth++ == 0) place.loop = GetNodeAttrString(node->attrs(), "frame_name");
    if (node->IsExit() && --place.depth == 0) exits_[std::string(place.loop)].push_back(node);
    if (place.depth > 0) loop_around_[node] = place.loop;
    for (const Edge* edge : node->out_edges()) {
      if (!counts(edge) || !unrun_.contains(edge->dst())) continue;
      Place& next = places[edge->dst()];
      if (place.depth > next.depth) next = {next.waiting, place.depth, place.loop};
      if (--next.waiting == 0) ready.push_back(edge->dst());
    }
  }
}

std::vector<const Node*> PartialRun::NodesFor(const std::vector<Slot>& wanted, const Progress& progress) const {
  std::vector<Endpoint> known;
  std::vector<Endpoint> roots;
  for (const auto& [slot, value] : progress.values) known.push_back({slot.first, slot.second});
  for (const auto& [node, index] : wanted) roots.push_back({node, index});
  return NodesNeededBy(session_.graph(), {known, roots, {}});
}

std::vector<const Node*> PartialRun::NodesWithWholeLoops(std::vector<Slot> wanted, const Progress& progress) const {
  std::set<std::string_view> seen;
  for (;;) {
    std::vector<const Node*> nodes = NodesFor(wanted, progress);
    const std::set<const Node*> now(nodes.begin(), nodes.end());
    const size_t count = wanted.size();
    for (const auto& [loop, exits] : exits_) {
      if (std::ranges::none_of(exits, [&](const Node* exit) { return now.contains(exit); })) continue;
      if (!seen.insert(loop).second) continue;
      for (const Node* exit : exits) {
        if (now.contains(exit) || !unrun_.contains(exit)) continue;
        const std::vector<const Node*> more = NodesFor({{exit, 0}}, progress);
        const std::optional<Slot> missing = MissingFeed(more, progress.unfed);
        if (!missing) wanted.emplace_back(exit, 0);
        // Otherwise the loop will be computed again, which must not show.
        for (const Node* node : more) {
          if (!missing || !now.contains(node) || !loop_around_.contains(node) || !MayHaveEffect(*node)) continue;
          Reject("this part of the run needs {}, which has not been fed yet: the loop around '{}' can run only once",
                 NameOf(*missing), node->name());
        }
      }
    }
    if (wanted.size() == count) return nodes;
  }
}

std::set<Slot> PartialRun::Frontier(Span<const Node* const> nodes, const Progress& progress) const {
  const std::set<const Node*> now(nodes.begin(), nodes.end());
  std::set<Slot> frontier;
  for (const Node* node : nodes) {
    if (loop_around_.contains(node)) continue;
    if (std::ranges::count(progress.unrun_targets, node) > 0) frontier.emplace(node, kControlSlot);
    for (int i = 0; i < node->num_outputs(); ++i) {
      if (progress.unfetched.contains({node, i})) frontier.emplace(node, i);
    }
    for (const Edge* edge : node->out_edges()) {
      const Node* reader = edge->dst();
      if (unrun_.contains(reader) && (!now.contains(reader) || loop_around_.contains(reader)))
        frontier.emplace(node, edge->src_output());
    }
  }
  std::erase_if(frontier,
                [&](const Slot& slot) { return progress.unfed.contains(slot) || progress.values.contains(slot); });
  return frontier;
}

bool PartialRun::Continue(const RunSpec& spec, Span<const Tensor* const> feeds, Span<Tensor* const> results) {
  const std::lock_guard turn(mutex_);
  Progress progress = progress_;
  const std::vector<Slot> given = SlotsOf(spec.feeds);
  for (size_t i = 0; i < given.size(); ++i) {
    Require(progress.unfed.erase(given[i]) == 1, "{} has been fed already, or was not set up as a feed",
            NameOf(given[i]));
    CheckFeed(given[i], *feeds[i]);
    progress.values[given[i]] = PrivateCopy(*feeds[i]);
  }
  ir::Part part;
  std::vector<Slot> wanted = SlotsOf(spec.fetches);
  for (const Slot& slot : wanted) {
    Require(progress_.unfetched.contains(slot), "{} has been fetched already, or was not set up as a fetch",
            NameOf(slot));
    Require(!progress.unfed.contains(slot), "this part of the run needs {}, which has not been fed yet", NameOf(slot));
    progress.unfetched.erase(slot);
    part.fetches.push_back({slot.first, slot.second});
  }
  // Targets run with the last call, unless one asks for them sooner.
  const bool last = progress.unfed.empty() && progress.unfetched.empty();
  std::erase_if(progress.unrun_targets, [&](const Node* node) {
    if (progress.values.contains({node, kControlSlot})) return true;
    if (!last && std::ranges::count(spec.targets, node) == 0) return false;
    part.targets.push_back(node);
    wanted.emplace_back(node, kControlSlot);
    return true;
  });

  std::vector<const Node*> nodes;
  std::vector<const Tensor*> known;
  {
    const auto lock = Lock(graph_mutex_);
    nodes = NodesWithWholeLoops(std::move(wanted), progress);
    if (const std::optional<Slot> missing = MissingFeed(nodes, progress.unfed))
      Reject("this part of the run needs {}, which has not been fed yet", NameOf(*missing));
    for (const auto& [node, index] : Frontier(nodes, progress)) part.kept.push_back({node, index});
    known = AddKnown(progress.values, part);
  }

  std::vector<Tensor> kept(2 * part.kept.size());
  std::vector<Tensor*> places(results.begin(), results.end());
  for (Tensor& tensor : kept) places.push_back(&tensor);
  if (!places.empty() || !part.targets.empty()) session_.RunPart(part, known, places);
  for (size_t i = 0; i < part.kept.size(); ++i) {
    std::optional<Tensor>& value = progress.values[{part.kept[i].node, part.kept[i].index}];
    if (kept[2 * i + 1].item<int32_t>() == 0) value = std::move(kept[2 * i]);
  }
  for (const Node* node : nodes) {
    if (!loop_around_.contains(node)) unrun_.erase(node);
  }
  progress_ = std::move(progress);
  return last;
}

}  // namespace runnel
