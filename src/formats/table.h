#pragma once

// The LevelDB tables in which checkpoints keep their entries.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/files.h"

namespace runnel {

using Table = std::map<std::string, std::string, std::less<>>;

// Checks every block's checksum. `expected` names the kind of file in the DATA_LOSS error.
Table ReadTable(const InputFile& file, std::string_view expected);
void WriteTable(const Table& table, AtomicFile& file);

}  // namespace runnel
