// Finds the ops that StableHLO lacks and JAX therefore spells out, since passes match them whole.
//
//   e / Sum(e), with e = Exp(x - Max(x)) -> Softmax(x)      1 / (1 + Exp(-x)) -> Sigmoid(x)      Sum(x) / n -> Mean(x)

#include "compiler/import/stablehlo_translator.h"

namespace runnel::ir::hlo {
namespace {

// Whether `wire` is this reduction of the last axis of `x`.
bool ReducesRows(const Translator& t, Wire wire, std::string_view op, Wire x, bool keeps_axis = true) {
  const Wires inputs = t.InputsIf(wire, op);
  return !inputs.empty() && inputs[0] == x && t.NodeOf(wire).attrs.Bool("keep_dims") == keeps_axis &&
         t.NodeOf(wire).attrs.BoolOr(kLastAxisAttr, false);
}

std::optional<Wire> AsSoftmax(Translator& t, Wire a, Wire b) {
  const Wires exponent = t.InputsIf(a, "Exp");
  if (exponent.empty() || !ReducesRows(t, b, "Sum", a)) return std::nullopt;
  const Wires terms = t.InputsIf(exponent[0], "Sub");
  if (terms.empty()) return std::nullopt;
  if (ReducesRows(t, terms[1], "Max", terms[0])) return t.Op("Softmax", {terms[0]});

  // Under vmap, as in JAX's attention, the rows and their maxima are transposed alike before they meet.
  Wires expanded = t.InputsIf(terms[1], "ExpandDims");
  if (expanded.empty()) return std::nullopt;
  Wire x = terms[0];
  Dims order = t.Untranspose(expanded[0]);
  order.push_back(std::ssize(order));
  if (t.Untranspose(x) != order || t.NumberOf(expanded[1]) != order.back() ||
      !ReducesRows(t, expanded[0], "Max", x, false))
    return std::nullopt;
  return t.Transposed(t.Op("Softmax", {x}), order);
}

std::optional<Wire> AsSigmoid(Translator& t, Wire a, Wire b) {
  const Wires terms = t.InputsIf(b, "AddV2");
  if (terms.empty() || t.NumberOf(a) != 1) return std::nullopt;
  for (const int i : {0, 1}) {
    const Wires exponent = t.InputsIf(terms[i], "Exp");
    if (exponent.empty() || t.NumberOf(terms[1 - i]) != 1) continue;
    if (const Wires x = t.InputsIf(exponent[0], "Neg"); !x.empty()) return t.Op("Sigmoid", x);
  }
  return std::nullopt;
}

std::optional<Wire> AsMean(Translator& t, Wire a, double divisor) {
  if (const Wires inputs = t.InputsIf(a, "Sum"); !inputs.empty()) {
    const Attrs attrs = t.NodeOf(a).attrs;
    if (divisor == static_cast<double>(attrs.IntOr(kCountAttr, 0))) return t.Op("Mean", inputs, attrs);
  }
  // Only a sum of windows is written as a convolution with this attribute.
  if (const Wires inputs = t.InputsIf(a, "DepthwiseConv2dNative"); !inputs.empty()) {
    const Attrs attrs = t.NodeOf(a).attrs.Only({"ksize", "strides", "padding"});
    if (attrs.Has("ksize") && attrs.String("padding") == "VALID" &&
        divisor == static_cast<double>(attrs.Ints("ksize")[1] * attrs.Ints("ksize")[2]))
      return t.Op("AvgPool", {inputs[0]}, attrs);
  }
  return std::nullopt;
}

// Appends how `wire` is computed from `x` and numbers, as "Mul(x,Neg(2))". Gives up once the text is too long.
void Spell(const Translator& t, Wire wire, Wire x, size_t longest, std::string& text) {
  if (wire == x) {
    text += 'x';
  } else if (const std::optional<double> number = t.NumberOf(wire)) {
    text += Format("{}", static_cast<float>(*number));
  } else if (wire.node >= 0 && text.size() <= longest) {
    text += Format("{}(", t.NodeOf(wire).op);
    for (const Wire& input : t.InputsIf(wire, t.NodeOf(wire).op)) {
      if (text.back() != '(') text += ',';
      Spell(t, input, x, longest, text);
    }
    text += ')';
  }
}

std::string Polynomial(const std::string& variable, std::initializer_list<float> coefficients) {
  std::string text;
  for (const float coefficient : coefficients)
    text = text.empty() ? Format("{}", coefficient) : Format("AddV2(Mul({},{}),{})", text, variable, coefficient);
  return text;
}

// What exporting makes of erfc for floats: the approximations of the Cephes library, below 1, below 2 and beyond.
std::string SpellingOfErfc() {
  const std::string inverse = "RealDiv(1,Square(x))";
  const std::string small = Polynomial("Square(x)", {7.85386146e-05f, -0.00080101937f, 0.00518832775f, -0.0268538129f,
                                                     0.112835854f, -0.37612626f, 1.12837911f});
  const std::string middle = Polynomial(inverse, {0.0232682f, -0.138703942f, 0.368742466f, -0.582473278f, 0.621000468f,
                                                  -0.494451523f, 0.340488f, -0.274112701f, 0.563825965f});
  const std::string large = Polynomial(inverse, {-10.477664f, 12.9772f, -7.49551868f, 2.92101908f, -1.01526523f,
                                                 0.42184633f, -0.282076746f, 0.564189494f});
  const std::string tail = Format(
      "SelectV2(Less(Neg(Square(x)),{}),0,Mul(Mul(Exp(Neg(Square(x))),RealDiv(1,Abs(x))),SelectV2(Less(Abs(x),2),{},{})"
      "))",
      -88.7228394f, middle, large);
  return Format("SelectV2(Less(Abs(x),1),Sub(1,Mul(x,{})),SelectV2(Less(x,0),Sub(2,{}),{}))", small, tail, tail);
}

}  // namespace

std::optional<Wire> SimplerQuotient(Translator& t, Wire a, Wire b) {
  if (!DataTypeIsFloating(a.type)) return std::nullopt;
  if (const std::optional<double> divisor = t.NumberOf(b)) return *divisor > 0 ? AsMean(t, a, *divisor) : std::nullopt;
  const std::optional<Wire> softmax = AsSoftmax(t, a, b);
  return softmax ? softmax : AsSigmoid(t, a, b);
}

std::optional<Wire> SimplerSelection(Translator& t, Wire selection) {
  const Wires sides = t.InputsIf(t.InputsIf(selection, "SelectV2")[0], "Less");
  const Wires x = sides.empty() ? Wires() : t.InputsIf(sides[0], "Abs");
  if (x.empty() || x[0].type != DT_FLOAT || t.NumberOf(sides[1]) != 1) return std::nullopt;
  const std::string erfc = SpellingOfErfc();
  std::string text;
  Spell(t, selection, x[0], erfc.size(), text);
  return text == erfc ? std::optional(t.Op("Erfc", x)) : std::nullopt;
}

}  // namespace runnel::ir::hlo
