#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "formats/files.h"
#include "ops/op.h"
#include "ops/run_control.h"

namespace runnel {
namespace {

void AllScalars(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) c.input(i, 0);
  ScalarShapes(c);
}

void ReadFile(KernelContext& k) {
  const std::string_view path = k.input(0).item<tstring>();
  k.control().CheckFileAccess(path);
  *k.output(0).base<tstring>() = ReadWholeFile(path);
}

void WriteFile(KernelContext& k) {
  const std::string_view path = k.input(0).item<tstring>();
  k.control().CheckFileAccess(path);
  MakeFolders(FolderOf(path));
  WriteWholeFile(path, k.input(1).item<tstring>());
}

void MatchingFilesShape(ShapeContext& c) {
  Require(c.input(0).dims() <= 1, "the pattern must be a scalar or a vector, not of shape {}", c.input(0));
  c.set_output(0, {kUnknownDim});
}

void MatchingFiles(KernelContext& k) {
  std::vector<std::string> paths;
  for (const tstring& pattern : k.input(0).values<tstring>()) {
    k.control().CheckFileAccess(pattern);
    for (std::string& path : MatchingPaths(pattern)) {
      // The message does not give away the name.
      if (!CatchBadInput([&] { k.control().CheckFileAccess(path); }).ok()) {
        Fail(StatusCode::kPermissionDenied, "'{}' matches a file outside the session's folder", pattern.view());
      }
      paths.push_back(std::move(path));
    }
  }
  std::sort(paths.begin(), paths.end());
  std::copy(paths.begin(), paths.end(), k.output(0, {std::ssize(paths)}).base<tstring>());
}

void ShardedFilename(KernelContext& k) {
  *k.output(0).base<tstring>() = Format("{}-{:05}-of-{:05}", k.input(0).item<tstring>().view(),
                                        k.input(1).item<int32_t>(), k.input(2).item<int32_t>());
}

void ShardedFilespec(KernelContext& k) {
  *k.output(0).base<tstring>() =
      Format("{}-{}-of-{:05}", k.input(0).item<tstring>().view(), "?????", k.input(1).item<int32_t>());
}

// Files change between runs, although these signatures do not say so.
constexpr uint32_t kReadsFiles = kStateful | kReadOnly;

const OpRecord kOps[] = {
    {.name = "ReadFile", .shape = AllScalars, .run = ReadFile, .gradient = ZeroGradient, .flags = kReadsFiles},
    {.name = "WriteFile", .shape = AllScalars, .run = WriteFile},
    {.name = "MatchingFiles", .shape = MatchingFilesShape, .run = MatchingFiles, .flags = kReadsFiles},
    {.name = "ShardedFilename", .shape = AllScalars, .run = ShardedFilename},
    {.name = "ShardedFilespec", .shape = AllScalars, .run = ShardedFilespec},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
