#pragma once

// From the arguments of the attribute setters, which graphs and eager ops share, to attributes.

#include <string>
#include <type_traits>
#include <vector>

#include "api/c/boundary.h"
#include "base/attrs.h"

namespace runnel::capi {

// INVALID_ARGUMENT unless it is a data type.
DataType CheckedType(TF_DataType type);

template <class To, class From>
Attr NumberList(const From* values, int count) {
  const Span<const From> all = Array(values, count, "values");
  return std::vector<To>(all.begin(), all.end());
}

Attr TypeList(const TF_DataType* values, int count);
Attr StringList(const void* const* values, const size_t* lengths, int count);
Attr ShapeList(const int64_t* const* dims, const int* ranks, int count);

// From a type as a signature spells it, such as "list(int)".
TF_AttrType AttrTypeOf(std::string_view spelled);

}  // namespace runnel::capi
