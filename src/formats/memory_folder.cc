#include "formats/memory_folder.h"

#include <algorithm>
#include <mutex>
#include <random>
#include <utility>

#include "base/error.h"
#include "formats/files.h"

namespace runnel {
namespace {

struct Registry {
  std::mutex mutex;
  MemoryFolder::Files files;  // By full path.
};

// Never destroyed, since a program's own static objects may hold sessions.
Registry& All() {
  static auto* const registry = new Registry;
  return *registry;
}

auto FilesUnder(std::string_view folder) {
  const std::string prefix = JoinPath(folder, "");
  const auto first = All().files.lower_bound(prefix);
  const auto is_inside = [&](const auto& file) { return file.first.starts_with(prefix); };
  return std::pair(first, std::find_if_not(first, All().files.end(), is_inside));
}

}  // namespace

// The name cannot be guessed, so one model cannot read the files of another.
MemoryFolder::MemoryFolder(const Files& files) {
  std::random_device random;
  path_ = Format("{}{:08x}{:08x}", kScheme, random(), random());
  Files placed;
  for (const auto& [name, file] : files) {
    placed.emplace(JoinPath(path_, name.starts_with("./") ? name.substr(2) : name), file);
  }
  const std::lock_guard lock(All().mutex);
  All().files.merge(placed);
}

MemoryFolder::~MemoryFolder() {
  const std::lock_guard lock(All().mutex);
  std::erase_if(All().files, [&](const auto& file) { return file.first.starts_with(path_); });
}

void MemoryFolder::KeepOnly(std::string_view subfolder) {
  const std::string kept = JoinPath(JoinPath(path_, subfolder), "");
  const std::lock_guard lock(All().mutex);
  for (auto [at, end] = FilesUnder(path_); at != end;) {
    if (at->first.starts_with(kept)) {
      const auto copy = std::make_shared<const std::string>(at->second.bytes);
      (at++)->second = {*copy, copy};
    } else {
      at = All().files.erase(at);
    }
  }
}

std::optional<MemoryFolder::File> MemoryFolder::Find(std::string_view path) {
  const std::lock_guard lock(All().mutex);
  const auto found = All().files.find(path);
  return found != All().files.end() ? std::optional(found->second) : std::nullopt;
}

bool MemoryFolder::HasFolder(std::string_view path) {
  const std::lock_guard lock(All().mutex);
  const auto [first, end] = FilesUnder(path);
  return first != end;
}

}  // namespace runnel
