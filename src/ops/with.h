#pragma once

// How ops that share a shape rule, a kernel or a gradient tell it what sets them apart:
//
//   {.name = "ScatterAdd", .run = With<Scatter, Combine::kAdd>}
//   {.name = "Relu", .gradient = Paired<GradientAtOutput, "ReluGrad">}

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace runnel {

// Calls a function that serves several ops with the parameter of one.
template <auto kFunction, auto kHow, class Context>
auto With(Context& context) -> decltype(kFunction(context, kHow)) {
  return kFunction(context, kHow);
}

// The name of an op as a template argument.
template <size_t kSize>
struct OpName {
  constexpr OpName(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }  // NOLINT(*-explicit-*)
  char text[kSize] = {};
};

// The same where the parameter is another op, such as the one that computes the gradient.
template <auto kFunction, OpName kOther, class Context>
void Paired(Context& context) {
  kFunction(context, std::string_view(kOther.text));
}

}  // namespace runnel
