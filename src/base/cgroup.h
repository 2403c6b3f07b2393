#pragma once

#include <string>

namespace runnel {

// The tightest quota, in CPUs, of this process's control groups and their ancestors; infinity if there is none.
// `root` goes in front of /proc and /sys.
double CgroupCpuQuota(const std::string& root = "");

}  // namespace runnel
