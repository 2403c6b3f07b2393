#pragma once

// The encodings of VHLO's types and attributes.

#include <optional>
#include <string_view>
#include <vector>

#include "graph/stablehlo/cursor.h"
#include "graph/stablehlo/module.h"

namespace runnel::stablehlo {

// An entry of the table of attributes or of types.
struct Encoded {
  std::string_view dialect;  // Empty if the entry is text.
  std::string_view bytes;
};

// A module's tables, which borrow its bytes. Entries are decoded when they are asked for.
class Tables {
 public:
  Type TypeAt(uint64_t index) const;
  // Adds the entries of a dictionary.
  void AddDictionary(uint64_t index, Attrs& attrs, const std::string& prefix = "");
  // Adds the attributes that newer bytecode stores without their names. `op` has its version: "gather_v2".
  void AddProperties(std::string_view op, uint64_t index, Attrs& attrs);

  std::vector<std::string_view> strings;
  std::vector<Encoded> attributes;
  std::vector<Encoded> types;
  std::vector<std::string_view> properties;
  // Bytes that may yet be decoded. Entries may be used many times, so the size of the file alone is no limit.
  int64_t allowance = 0;

 private:
  void Add(const std::string& name, uint64_t index, Attrs& attrs, bool is_nested);
  std::optional<Attr> Decode(uint64_t index);
  std::optional<std::string_view> StringAt(uint64_t index);
  DataType ElementAt(uint64_t index) const;
  void Spend(size_t bytes);

  std::map<uint64_t, std::optional<Attr>> decoded_;
};

}  // namespace runnel::stablehlo
