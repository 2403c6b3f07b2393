#include "targets.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "formats/crc32c.h"

namespace runnel::fuzz {
namespace {

// A pass that leaves a malformed program fails with INTERNAL, which is a finding.
const int kVerifies = setenv("RUNNEL_VERIFY", "1", 1);

}  // namespace

bool Attempt(FunctionRef<void()> body) {
  const Status status = Catch(body);
  if (status.code() == StatusCode::kInternal) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    std::abort();
  }
  return status.ok();
}

void Inspect(const Tensor& tensor) {
  [[maybe_unused]] volatile uint32_t sum = 0;
  if (DataTypeCanUseMemcpy(tensor.dtype())) sum = Crc32c(tensor.tensor_data());
  if (tensor.dtype() != DT_STRING) return;
  for (const tstring& text : tensor.values<tstring>()) sum = Crc32c(text.view());
}

const std::string& ScratchFolder() {
  static const struct Folder {
    Folder() { Require(mkdtemp(path.data()) != nullptr, "cannot make {}", path); }
    ~Folder() { std::filesystem::remove_all(path); }
    std::string path = std::filesystem::temp_directory_path() / "runnel-fuzz-XXXXXX";
  } folder;
  return folder.path;
}

}  // namespace runnel::fuzz
