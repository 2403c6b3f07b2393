#include "runtime/devices.h"

#include <algorithm>
#include <charconv>
#include <random>

#include "base/error.h"

namespace runnel {
namespace {

// What TensorFlow reports for a CPU. Nothing enforces it there or here.
constexpr int64_t kNominalMemory = int64_t{256} << 20;

// The text up to the separator, which is removed with it.
std::string_view TakeUntil(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string Upper(std::string_view text) {
  std::string upper(text);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return upper;
}

bool ParsePart(std::string_view text, std::optional<int>& part) {
  if (text == "*") return true;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), part.emplace());
  return error == std::errc() && end == text.end() && *part >= 0;
}

bool ParsePart(std::string_view text, std::optional<std::string>& part) {
  if (text == "*") return true;
  part = text;
  return !text.empty() && IsLetter(text[0]) && std::all_of(text.begin(), text.end(), [](char c) {
    return IsLetter(c) || (c >= '0' && c <= '9') || c == '_';
  });
}

bool ParseComponent(std::string_view text, DeviceSpec& spec) {
  const std::string_view key = TakeUntil(text, ':');
  if (key == "job") return ParsePart(text, spec.job);
  if (key == "replica") return ParsePart(text, spec.replica);
  if (key == "task") return ParsePart(text, spec.task);
  const std::string type = Upper(key == "device" ? TakeUntil(text, ':') : key);
  if (key != "device" && type != "CPU" && type != "GPU") return false;
  return ParsePart(type, spec.type) && ((key == "device" && text.empty()) || ParsePart(text, spec.id));
}

template <class T>
bool MergePart(std::optional<T>& part, const std::optional<T>& other) {
  if (!part) part = other;
  return !other || part == other;
}

}  // namespace

std::string DeviceName(int index) { return Format("/job:localhost/replica:0/task:0/device:CPU:{}", index); }

int DeviceCount(const ConfigProto& config) {
  const auto found = config.device_count().find("CPU");
  const int count = found != config.device_count().end() ? found->second : 1;
  if (count < 1) Fail(StatusCode::kNotFound, "device_count asks for {} CPU devices, but one is needed", count);
  Require(count <= kMaxDevices, "device_count asks for {} CPU devices, over the limit of {}", count, kMaxDevices);
  return count;
}

std::vector<DeviceAttributes> ListDevices(int count) {
  static const uint64_t kIncarnation = uint64_t{std::random_device()()} << 32;
  std::vector<DeviceAttributes> devices(count);
  for (int i = 0; i < count; ++i) {
    devices[i].set_name(DeviceName(i));
    devices[i].set_device_type("CPU");
    devices[i].set_memory_limit(kNominalMemory);
    devices[i].set_incarnation(kIncarnation + i + 1);
    devices[i].set_xla_global_id(-1);
  }
  return devices;
}

DeviceSpec DeviceSpec::Parse(std::string_view name) {
  DeviceSpec spec;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view component = TakeUntil(rest, '/');
    Require(component.empty() || ParseComponent(component, spec),
            "'{}' is not a device's name, which looks like '/device:CPU:0'", name);
  }
  return spec;
}

bool DeviceSpec::Merge(const DeviceSpec& other, bool soft) {
  DeviceSpec merged = *this;
  if (!MergePart(merged.job, other.job) || !MergePart(merged.replica, other.replica) ||
      !MergePart(merged.task, other.task)) {
    return false;
  }
  const bool same_type = MergePart(merged.type, other.type);
  if (!same_type || !MergePart(merged.id, other.id)) {
    if (!soft) return false;
    if (!same_type) merged.type.reset();
    merged.id.reset();
  }
  *this = merged;
  return true;
}

int DeviceSpec::Choose(int count, bool soft) const {
  if (job.value_or("localhost") != "localhost" || replica.value_or(0) != 0 || task.value_or(0) != 0) return -1;
  if (type.value_or("CPU") == "CPU" && id.value_or(0) < count) return id.value_or(0);
  return soft ? 0 : -1;
}

std::string DeviceSpec::ToString() const {
  std::string text;
  if (job) text += "/job:" + *job;
  if (replica) text += Format("/replica:{}", *replica);
  if (task) text += Format("/task:{}", *task);
  if (type || id) text += Format("/device:{}:{}", type.value_or("*"), id ? std::to_string(*id) : "*");
  return text;
}

int ChooseDevice(std::string_view name, int count, bool soft) {
  const DeviceSpec spec = DeviceSpec::Parse(name);
  const int index = spec.Choose(count, soft);
  if (index >= 0) return index;
  Reject("there is no device '{}', only {}{}; remove the request{}", name, DeviceName(0),
         count > 1 ? Format(" to CPU:{}", count - 1) : "",
         spec.Choose(count, true) >= 0 ? ", or set allow_soft_placement in the ConfigProto" : "");
}

}  // namespace runnel
