// Numbers to text and back, alike in every locale.

#include <charconv>
#include <clocale>
#include <cstdlib>
#include <string>

#include "base/objects.h"
#include "ops/containers/stored_variants.h"
#include "ops/op.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

constexpr int64_t kWidestField = 1 << 20;

// The infinity or zero that a number beyond a type's range becomes, which from_chars does not report.
double Saturated(std::string_view number) {
  static const locale_t kPlainLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  return strtod_l(std::string(number).c_str(), nullptr, kPlainLocale);
}

template <class T>
bool Parse(std::string_view text, T& value) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const char* end = text.data() + text.size();
  if constexpr (std::is_integral_v<T>) {
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    return error == std::errc() && stop == end;
  } else {
    const bool negative = text.starts_with('-');
    std::string_view digits = text.substr(negative ? 1 : 0);
    const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
    if (hex) digits.remove_prefix(2);
    if (digits.starts_with('-')) return false;
    const auto [stop, error] =
        std::from_chars(digits.data(), end, value, hex ? std::chars_format::hex : std::chars_format::general);
    if (error == std::errc::invalid_argument || stop != end) return false;
    value = error != std::errc() ? static_cast<T>(Saturated(text)) : negative ? -value : value;
    return true;
  }
}

void StringToNumber(KernelContext& k) {
  Tensor& output = k.output(0);
  const auto texts = k.input(0).values<tstring>();
  for (size_t i = 0; i < texts.size(); ++i) {
    Require(ParseNumber(texts[i], output, i), "'{}' is not a valid {}", Excerpt(texts[i]), output.dtype());
  }
}

// The fmt specification that prints numbers as the node's printf-like attributes ask.
std::string NumberFormat(const Attrs& attrs, DataType type) {
  const int64_t width = attrs.Int("width");
  const int64_t precision = attrs.Int("precision");
  const bool scientific = attrs.Bool("scientific");
  const bool shortest = attrs.Bool("shortest");
  const std::string& flag = attrs.String("fill");
  const bool is_real = DataTypeIsFloating(type) || DataTypeIsComplex(type);
  if (!is_real && type != DT_STRING) {
    Require(!scientific && !shortest, "the scientific and shortest formats are not for {}", type);
    Require(precision < 0, "a precision is not for {}", type);
  }
  Require(!scientific || !shortest, "choose either the scientific or the shortest format");
  Require(flag.size() <= 1 && std::string_view(" +-0#").find(flag) != std::string_view::npos,
          "the fill must be one of ' ', '+', '-', '0' and '#', not '{}'", flag);
  Require(width <= kWidestField && precision <= kWidestField, "width and precision must be at most {}", kWidestField);

  std::string format = "{:";
  if (flag == "-") {
    format += '<';
  } else if (flag == "0" || is_real || (flag != "#" && DataTypeIsSigned(type))) {
    format += flag;
  }
  if (width > 0) format += std::to_string(width);
  if (is_real) format += Format(".{}{}", precision < 0 ? 6 : precision, scientific ? "e" : shortest ? "g" : "f");
  return format + "}";
}

// Writes text(element) for each element of input 0, taken as a T.
template <class T, class Text>
Kernel TextKernel(Text text) {
  return [text](KernelContext& k) {
    const Tensor input = k.input(0).dtype() == kDataTypeOf<T> ? k.input(0) : CastTo(k.input(0), kDataTypeOf<T>);
    tstring* out = k.output(0).base<tstring>();
    for (int64_t i = 0; i < input.NumElements(); ++i) text(input.base<T>()[i], out[i]);
  };
}

template <class T>
Kernel FormatKernel(const std::string& format) {
  return TextKernel<T>([format](T number, tstring& out) { out = Format(format.c_str(), number); });
}

Kernel AsString(KernelContext& k) {
  const DataType type = k.input(0).dtype();
  const std::string format = NumberFormat(k.attrs(), type);
  if (type == DT_BOOL) return TextKernel<bool>([](bool truth, tstring& out) { out = truth ? "true" : "false"; });
  if (type == DT_STRING) {
    const size_t width = std::max<int64_t>(k.attrs().Int("width"), 0);
    return TextKernel<tstring>([width, left = k.attrs().String("fill") == "-"](const tstring& text, tstring& out) {
      std::string padded = text;
      out = padded.insert(left ? text.size() : 0, width - std::min(width, text.size()), ' ');
    });
  }
  if (type == DT_VARIANT) {
    return TextKernel<Variant>([](const Variant& variant, tstring& out) { out = DescribeVariant(variant); });
  }
  if (DataTypeIsComplex(type)) {
    return TextKernel<complex128>([pair = "(" + format + "," + format + ")"](complex128 number, tstring& out) {
      out = Format(pair.c_str(), number.real(), number.imag());
    });
  }
  if (DataTypeIsFloating(type)) return FormatKernel<double>(format);
  if (type == DT_UINT64) return FormatKernel<uint64_t>(format);
  if (format != "{:}") return FormatKernel<int64_t>(format);
  return TextKernel<int64_t>([](int64_t number, tstring& out) {
    char digits[24];
    out.assign(digits, std::to_chars(digits, std::end(digits), number).ptr - digits);
  });
}

const OpRecord kOps[] = {
    {.name = "StringToNumber", .shape = UnchangedShape, .run = StringToNumber, .gradient = ZeroGradient},
    {.name = "AsString", .shape = UnchangedShape, .prepare = AsString, .gradient = ZeroGradient},
};
const OpFamily kFamily(kOps);

}  // namespace

bool ParseNumber(std::string_view text, Tensor& numbers, int64_t index) {
  return Dispatch(kFloatTypes + kIndexTypes + Types<uint32_t, uint64_t>(), numbers.dtype(),
                  [&]<class T>() { return Parse(Trim(text), numbers.base<T>()[index]); });
}

}  // namespace runnel
