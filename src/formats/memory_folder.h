#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace runnel {

// Lets all that reads through formats/files.h find bytes in memory as files under path(), for as long as it lives.
class MemoryFolder {
 public:
  struct File {
    std::string_view bytes;
    std::shared_ptr<const std::string> owner;  // Null while the bytes are borrowed.
  };
  using Files = std::map<std::string, File, std::less<>>;

  // The names are relative to the folder.
  explicit MemoryFolder(const Files& files);
  MemoryFolder(const MemoryFolder&) = delete;
  MemoryFolder& operator=(const MemoryFolder&) = delete;
  ~MemoryFolder();

  const std::string& path() const { return path_; }
  // Ends the loan: copies the files of one subfolder, and forgets the others.
  void KeepOnly(std::string_view subfolder);

  static bool IsMemoryPath(std::string_view path) { return path.starts_with(kScheme); }
  // Safe from many threads.
  static std::optional<File> Find(std::string_view path);
  static bool HasFolder(std::string_view path);

 private:
  static constexpr std::string_view kScheme = "memory://";
  std::string path_;
};

}  // namespace runnel
