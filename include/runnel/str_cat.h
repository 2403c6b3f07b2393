#ifndef RUNNEL_STR_CAT_H_
#define RUNNEL_STR_CAT_H_

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <type_traits>

namespace runnel {

// Appends texts and numbers. Floats get six digits; bools, enums and chars are numbers.
template <typename... Pieces>
void StrAppend(std::string* text, const Pieces&... pieces) {
  [[maybe_unused]] const auto append = [text](const auto& piece) {
    using T = std::decay_t<decltype(piece)>;
    if constexpr (std::is_convertible_v<decltype(piece), std::string_view>) {
      *text += std::string_view(piece);
    } else if constexpr (std::is_integral_v<T>) {
      *text += std::to_string(piece);
    } else if constexpr (std::is_enum_v<T>) {
      *text += std::to_string(static_cast<int64_t>(piece));
    } else {
      char digits[32];
      text->append(digits, static_cast<size_t>(std::snprintf(digits, sizeof digits, "%g", static_cast<double>(piece))));
    }
  };
  (append(pieces), ...);
}

template <typename... Pieces>
std::string StrCat(const Pieces&... pieces) {
  std::string text;
  runnel::StrAppend(&text, pieces...);
  return text;
}

}  // namespace runnel

#endif  // RUNNEL_STR_CAT_H_
