#pragma once

#include <algorithm>
#include <set>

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

// Makes `versions` hold for a graph with the nodes of both.
inline void MergeVersions(const VersionDef& added, VersionDef& versions) {
  versions.set_producer(std::min(versions.producer(), added.producer()));
  versions.set_min_consumer(std::max(versions.min_consumer(), added.min_consumer()));
  std::set<int> refused(versions.bad_consumers().begin(), versions.bad_consumers().end());
  refused.insert(added.bad_consumers().begin(), added.bad_consumers().end());
  versions.mutable_bad_consumers()->Assign(refused.begin(), refused.end());
}

}  // namespace runnel
