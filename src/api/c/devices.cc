#include "api/c/session.h"

using namespace runnel;
using namespace runnel::capi;

namespace {

const DeviceAttributes& DeviceAt(const TF_DeviceList* list, int index) {
  const int count = static_cast<int>(Given(list, "the device list").devices.size());
  Require(index >= 0 && index < count, "there is no device {} in a list of {}", index, count);
  return list->devices[index];
}

}  // namespace

TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status) {
  return Guard(status, [&] { return new TF_DeviceList{SessionOf(session).devices()}; });
}

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }

int TF_DeviceListCount(const TF_DeviceList* list) {
  return list != nullptr ? static_cast<int>(list->devices.size()) : 0;
}

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).name().c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).device_type().c_str(); });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).memory_limit(); }, -1);
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).incarnation(); });
}
