#include "api/custom/libraries.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "formats/files.h"
#include "runnel/env.h"
#include "runnel/op_builder.h"

namespace runnel::custom {
namespace {

// What a library's static objects register while dlopen runs them.
struct Opening {
  OpList ops;
  std::set<std::string> refused_ops;
  std::vector<std::pair<std::string, std::function<void()>>> kernels;
  Status status;
};
thread_local Opening* opening = nullptr;

// What every op needs, without Runnel's tag or prefix: a builder in C, or a member of one of three classes. Other names
// would not tell, since programs add their own to the namespace.
bool IsOfRealTensorFlow(std::string_view symbol) {
  if (symbol.starts_with("TF_New") && symbol.ends_with("Builder")) return true;
  const auto is_of = [&](const char* type) {
    return symbol.starts_with(Format("_ZN10tensorflow{}", type)) ||
           symbol.starts_with(Format("_ZNK10tensorflow{}", type));
  };
  return symbol.find("B6runnel") == symbol.npos &&
         (is_of("12OpDefBuilder") || is_of("16KernelDefBuilder") || is_of("8OpKernel"));
}

template <class T>
std::vector<T> ReadArray(const InputFile& file, uint64_t offset, uint64_t bytes) {
  Require(bytes <= static_cast<uint64_t>(file.size()), "a section is larger than the file");
  std::vector<T> items(bytes / sizeof(T));
  file.ReadAt(static_cast<int64_t>(offset), items.data(), std::ssize(items) * sizeof(T));
  return items;
}

// Looks before opening: where real TensorFlow is in the process too, dlopen would succeed and register the ops there.
// Whatever else is wrong with the file is left for dlopen to say.
bool NeedsRealTensorFlow(const std::string& path) {
  bool needs = false;
  CatchBadInput([&] {
    const InputFile file(path);
    const Elf64_Ehdr header = ReadArray<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr))[0];
    const auto sections = ReadArray<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    const auto table = std::ranges::find(sections, SHT_DYNSYM, &Elf64_Shdr::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size()) return;
    std::vector<char> names =
        ReadArray<char>(file, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
    names.push_back('\0');
    needs =
        std::ranges::any_of(ReadArray<Elf64_Sym>(file, table->sh_offset, table->sh_size), [&](const Elf64_Sym& symbol) {
          return symbol.st_shndx == SHN_UNDEF && symbol.st_name < names.size() &&
                 IsOfRealTensorFlow(&names[symbol.st_name]);
        });
  }).IgnoreError();
  return needs;
}

[[noreturn]] void RefuseForeign(const std::string& path) {
  Fail(StatusCode::kFailedPrecondition,
       "'{}' was built for real TensorFlow, whose ABI for ops Runnel does not have. Compile its source again, with "
       "`c++ -shared -fPIC SOURCE $(pkg-config --cflags --libs runnel)`",
       path);
}

}  // namespace

const OpLibrary& OpenLibrary(const std::string& path) {
  // Recursive, since a library may open another while it starts.
  static auto* const mutex = new std::recursive_mutex;
  static auto* const opened = new std::map<void*, std::pair<OpLibrary, Status>>;
  Require(!path.empty(), "the library's path is empty");
  const bool is_searched_for = path.find('/') == path.npos;
  if (!is_searched_for && NeedsRealTensorFlow(path)) RefuseForeign(path);

  const std::lock_guard lock(*mutex);
  Opening found;
  Opening* const outer = std::exchange(opening, &found);
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  opening = outer;
  if (handle == nullptr) {
    const std::string cause = dlerror();
    if (IsOfRealTensorFlow(cause.substr(cause.rfind(' ') + 1))) RefuseForeign(path);
    Fail(StatusCode::kNotFound, "cannot load '{}': {}{}", path, cause,
         is_searched_for && PathExists(path) ? ". For the file in this folder, start the path with ./" : "");
  }
  const auto [entry, is_new] = opened->try_emplace(handle);
  auto& [library, status] = entry->second;
  if (is_new) {
    // A library of C kernels registers them in this function.
    const auto start = reinterpret_cast<void (*)()>(dlsym(handle, "TF_InitKernel"));
    opening = &found;
    if (start != nullptr) found.status.Update(Catch(start));
    opening = outer;
    library = {handle, found.ops.SerializeAsString()};
    status = found.status;
  }
  for (const auto& [op, add] : found.kernels) {
    if (!found.refused_ops.contains(op)) add();
  }
  if (!status.ok()) Fail(status.code(), "cannot load '{}': {}", path, status.message());
  return library;
}

void NoteOpOfLibrary(const OpDef& op, const Status& registration) {
  if (opening == nullptr) return;
  if (registration.ok()) {
    *opening->ops.add_op() = op;
  } else {
    opening->refused_ops.insert(op.name());
  }
}

void AddKernelOfLibrary(const std::string& op, std::function<void()> add) {
  if (opening == nullptr) return add();
  opening->kernels.emplace_back(op, std::move(add));
}

}  // namespace runnel::custom

namespace runnel {

Status Env::LoadDynamicLibrary(const char* path, void** handle) {
  *handle = nullptr;
  return Catch([&] { *handle = custom::OpenLibrary(path != nullptr ? path : "").handle; });
}

Status Env::GetSymbolFromLibrary(void* handle, const char* name, void** symbol) {
  *symbol = handle != nullptr ? dlsym(handle, name) : nullptr;
  return *symbol != nullptr ? Status() : Status(StatusCode::kNotFound, Format("the library has no symbol '{}'", name));
}

}  // namespace runnel

namespace tensorflow::internal {

bool ReportRegistration(const Status& status) {
  if (runnel::custom::opening != nullptr) {
    runnel::custom::opening->status.Update(status);
  } else if (!status.ok()) {
    std::fprintf(stderr, "Runnel could not register: %s\n", StatusMessageAsCStr(status));
  }
  return status.ok();
}

}  // namespace tensorflow::internal
