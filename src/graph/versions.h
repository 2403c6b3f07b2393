#pragma once

#include <algorithm>
#include <set>
#include <string_view>

#include "base/error.h"
#include "runnel/graph.h"

namespace runnel {

// Throws if a GraphDef says that it is not for a reader of our version.
inline void CheckReadable(const VersionDef& versions) {
  Require(versions.min_consumer() <= kGraphDefVersion &&
              std::ranges::count(versions.bad_consumers(), kGraphDefVersion) == 0,
          "the GraphDef (of version {}) says that a reader of version {} cannot use it", versions.producer(),
          kGraphDefVersion);
}

// Whether a node of this op that declares the empty shape takes any, as placeholders did before they could be scalars.
// A GraphDef without versions is that old.
inline bool EmptyShapeMeansAny(std::string_view op, const VersionDef& versions) {
  constexpr int kLastWithoutScalarPlaceholders = 21;
  return op == "Placeholder" && versions.producer() <= kLastWithoutScalarPlaceholders;
}

// Makes `versions` hold for a graph with the nodes of both.
inline void MergeVersions(const VersionDef& added, VersionDef& versions) {
  versions.set_producer(std::min(versions.producer(), added.producer()));
  versions.set_min_consumer(std::max(versions.min_consumer(), added.min_consumer()));
  std::set<int> refused(versions.bad_consumers().begin(), versions.bad_consumers().end());
  refused.insert(added.bad_consumers().begin(), added.bad_consumers().end());
  versions.mutable_bad_consumers()->Assign(refused.begin(), refused.end());
}

}  // namespace runnel
