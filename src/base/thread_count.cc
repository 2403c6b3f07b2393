// How many threads this process may usefully run.

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <locale>
#include <string>

#include "base/cgroup.h"
#include "base/thread_pool.h"

namespace runnel {
namespace {

std::ifstream Open(const std::string& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  return file;
}

// In CPUs, or infinity. Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each.
double QuotaOf(const std::string& folder, bool version2) {
  double quota = 0;
  double period = 0;
  if (version2) {
    Open(folder + "/cpu.max") >> quota >> period;
  } else {
    Open(folder + "/cpu.cfs_quota_us") >> quota;
    Open(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

}  // namespace

double CgroupCpuQuota(const std::string& root) {
  double quota = HUGE_VAL;
  std::ifstream groups = Open(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = ',' + line.substr(first + 1, second - first - 1) + ',';
    const bool version2 = controllers == ",,";
    if (!version2 && controllers.find(",cpu,") == std::string::npos) continue;
    std::string path = line.substr(second + 1) + '/';
    for (size_t slash = 0; (slash = path.rfind('/')) != std::string::npos;) {
      path.resize(slash);
      quota = std::min(quota, QuotaOf(root + (version2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + path, version2));
    }
  }
  return quota;
}

int ThreadPool::DefaultThreads() {
  const char* asked = std::getenv("TF_NUM_INTRAOP_THREADS");
  if (const long count = asked != nullptr ? std::strtol(asked, nullptr, 10) : 0; count > 0) {
    return static_cast<int>(std::min<long>(count, CPU_SETSIZE));
  }
  cpu_set_t allowed;
  const int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  static const double quota = std::ceil(CgroupCpuQuota());
  return static_cast<int>(std::clamp<double>(quota, 1, cpus));
}

}  // namespace runnel
