#pragma once

#include <string_view>

namespace runnel {

// For code that goes as deep as a graph tells it to. RESOURCE_EXHAUSTED, saying that `what` nest too deeply, once
// little of the calling thread's stack is left. It cannot tell on a stack that the host made itself, as for a
// coroutine.
void RequireStack(std::string_view what);

}  // namespace runnel
