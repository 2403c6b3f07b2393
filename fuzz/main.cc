// runnel_fuzz --target=NAME [--seeds=FOLDER] [libFuzzer's arguments]. With --seeds it first writes the seeds there.

#include <cstdio>
#include <cstdlib>
#include <new>

#include "base/error.h"
#include "formats/files.h"
#include "targets.h"

namespace {

const runnel::fuzz::Target* chosen = nullptr;

std::string_view Option(runnel::Span<char* const> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return "";
}

}  // namespace

// A graph may fairly ask for a huge tensor. Here the machine seems small, so that it gets RESOURCE_EXHAUSTED at once;
// the sanitizer's own operator new would end the process instead of throwing.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:alloc_dealloc_mismatch=0:quarantine_size_mb=32";
}

void* operator new(size_t bytes) {
  void* block = std::malloc(bytes);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new[](size_t bytes) { return operator new(bytes); }

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const runnel::Span<char* const> arguments(*argv, *argc);
  for (const runnel::fuzz::Target* target : runnel::fuzz::kTargets) {
    if (target->name == Option(arguments, "--target=")) chosen = target;
  }
  if (chosen == nullptr) {
    for (const runnel::fuzz::Target* target : runnel::fuzz::kTargets) std::puts(std::string(target->name).c_str());
    std::exit(Option(arguments, "--target=").empty() ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  if (const std::string_view folder = Option(arguments, "--seeds="); !folder.empty()) {
    runnel::MakeFolders(folder);
    int count = 0;
    for (const std::string& seed : chosen->seeds()) {
      runnel::WriteWholeFile(runnel::Format("{}/seed{}", folder, count++), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  // One change in eight is to the bytes, which tests the parser.
  if (chosen->mutate == nullptr || seed % 8 == 0) return LLVMFuzzerMutate(data, size, capacity);
  std::string bytes(reinterpret_cast<const char*>(data), size);
  chosen->mutate(bytes, seed);
  return bytes.copy(reinterpret_cast<char*>(data), capacity);
}
