#pragma once

namespace runnel {

// Where a library was opened with dlopen, a thread gets its share of the library's thread-local storage on first use,
// and the process ends if there is no memory for that. The C++ runtime first uses its own to throw, which is just when
// memory has run out. This takes both shares ahead of need. If it returns false, the thread must not throw.
bool ReserveThreadStorage() noexcept;

}  // namespace runnel
