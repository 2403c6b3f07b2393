#pragma once

// Devices are names for the one CPU. Asking for several makes room for graphs that were written for several.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runnel/proto/config.pb.h"
#include "runnel/proto/device_attributes.pb.h"

namespace runnel {

inline constexpr int kMaxDevices = 1024;

inline constexpr std::string_view kFirstDeviceName = "/job:localhost/replica:0/task:0/device:CPU:0";

// The first's name with another number.
std::string DeviceName(int index);
// How many the config asks for; 1 by default.
int DeviceCount(const ConfigProto& config);
std::vector<DeviceAttributes> ListDevices(int count);

// A device's name, of which any part may be left open.
struct DeviceSpec {
  // INVALID_ARGUMENT if it is malformed.
  static DeviceSpec Parse(std::string_view name);

  // Adds what `other` says. Returns false, changing nothing, if they disagree. With `soft` a disagreement on the type
  // or the number leaves that open instead.
  bool Merge(const DeviceSpec& other, bool soft);
  // The first of `count` devices that fits, or -1. With `soft` the type and the number give way.
  int Choose(int count, bool soft) const;
  // With the parts that are set.
  std::string ToString() const;

  std::optional<std::string> job;
  std::optional<int> replica;
  std::optional<int> task;
  std::optional<std::string> type;
  std::optional<int> id;
};

// The index of the device that `name` asks for; INVALID_ARGUMENT, listing the devices, if there is none.
int ChooseDevice(std::string_view name, int count, bool soft);

}  // namespace runnel
