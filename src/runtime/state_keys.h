#pragma once

// The keys under which a loaded model's state is saved again. Its saver, its object graph and the other graphs that
// share its checkpoint all look for the keys that it was loaded from.

#include <set>
#include <string>
#include <vector>

#include "runtime/direct_restore.h"
#include "runtime/loaded_model.h"
#include "runtime/saver_nodes.h"

namespace runnel {

class StateKeys {
 public:
  // The graph must hold still while this is made. `objects` and `stored` may be empty.
  StateKeys(const Graph& graph, const LoadedModel& model, const SavedObjectGraph& objects,
            const TrackableObjectGraph& stored);

  // What the model's saver reads.
  const std::vector<RestoredPart>& restored() const { return restored_; }

  // Gives each state the key that it came from. A new one keeps the key that it has, after `new_prefix`. Returns
  // whether the model's own saver restores them all.
  bool Assign(std::vector<SavedState>& states, const std::string& new_prefix);
  // After Assign: the further keys of the states that have several.
  const std::vector<TensorToSave>& copies() const { return copies_; }

 private:
  std::vector<RestoredPart> restored_;
  std::vector<RestoredPart> captured_;
  std::set<const Node*> used_by_saver_;
  std::set<const Node*> used_by_signatures_;
  std::vector<TensorToSave> copies_;
};

}  // namespace runnel
