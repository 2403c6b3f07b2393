#include "ops/core/map_program.h"

#include "base/error.h"

namespace runnel {
namespace {

#define RUNNEL_NAME(name, cycles, expression) #name,
constexpr const char* kUnaryNames[] = {"", RUNNEL_UNARY_FUNCTIONS(RUNNEL_NAME)};
constexpr const char* kBinaryNames[] = {"Select", RUNNEL_BINARY_FUNCTIONS(RUNNEL_NAME)};
#undef RUNNEL_NAME

std::string TextOf(const Term& term) {
  return term.is_number() ? Format("{}", term.number) : Format("{}{}", term.is_operand() ? "x" : "t", term.index);
}

}  // namespace

simd::Unary MapProgram::only_unary() const {
  return steps.size() == 1 && steps[0].a == Term::Operand(0) ? steps[0].unary : simd::Unary::kNone;
}

simd::Binary MapProgram::only_binary() const {
  const bool plain = steps.size() == 1 && steps[0].a == Term::Operand(0) && steps[0].b == Term::Operand(1);
  return plain ? steps[0].binary : simd::Binary::kNone;
}

std::string MapProgram::ToString() const {
  std::string text;
  for (size_t i = 0; i < steps.size(); ++i) {
    const MapStep& step = steps[i];
    text += Format("{}t{}=", i > 0 ? " " : "", i);
    if (step.unary != simd::Unary::kNone) {
      text += Format("{}({})", kUnaryNames[static_cast<int>(step.unary)], TextOf(step.a));
    } else {
      text += Format("{}({}{},{})", kBinaryNames[static_cast<int>(step.binary)],
                     step.selects() ? TextOf(step.mask) + "," : "", TextOf(step.a), TextOf(step.b));
    }
  }
  for (const int output : outputs) text += Format(" >t{}", output);
  return text;
}

}  // namespace runnel
