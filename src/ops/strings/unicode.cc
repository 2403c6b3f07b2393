// Decoding, encoding and transcoding Unicode text.

#include "ops/strings/unicode.h"

#include "ops/op.h"
#include "ops/ragged/row_splits.h"

namespace runnel {
namespace {

// What the attributes ask to be done with bad characters.
struct ErrorPolicy {
  explicit ErrorPolicy(const Attrs& attrs)
      : strict(attrs.String("errors") == "strict"),
        drop(attrs.String("errors") == "ignore"),
        controls_are_bad(attrs.BoolOr("replace_control_characters", false)) {
    const int64_t code = attrs.Int("replacement_char");
    Require(code >= 0 && code <= kLastCodePoint, "replacement_char {} is not a Unicode code point", code);
    replacement = static_cast<int32_t>(code);
  }

  bool IsBad(int32_t code) const { return code == kMalformed || (controls_are_bad && code < 0x20); }

  bool strict;
  bool drop;
  bool controls_are_bad;
  int32_t replacement;
};

// Collects code points in the node's output encoding.
class Encoder {
 public:
  explicit Encoder(const Attrs& attrs) {
    const std::string& name = attrs.String("output_encoding");
    unit_bytes_ = name == "UTF-8" ? 1 : name == "UTF-16-BE" ? 2 : 4;
  }

  void Append(int32_t code) {
    if (unit_bytes_ != 2 && IsSurrogate(code)) code = kReplacementCharacter;
    if (unit_bytes_ == 1) {
      AppendUtf8(code, text_);
    } else if (unit_bytes_ == 2 && code > 0xFFFF) {
      AppendUnit(0xD800 | (code - 0x10000) >> 10);
      AppendUnit(0xDC00 | (code & 0x3FF));
    } else {
      AppendUnit(code);
    }
  }

  void MoveTo(tstring& out) {
    out = text_;
    text_.clear();
  }

 private:
  void AppendUnit(int32_t unit) {
    for (int byte = unit_bytes_ - 1; byte >= 0; --byte) text_ += static_cast<char>(unit >> 8 * byte);
  }

  int unit_bytes_;
  std::string text_;
};

[[noreturn]] void RejectCharacter(size_t string, const Character& character) {
  Reject("string {} has an invalid character at byte {}", string, character.offset);
}

void DecodeShape(ShapeContext& c) {
  c.set_output(0, {AddDims(c.input(0).num_elements(), 1)});
  for (int i = 1; i < c.num_outputs(); ++i) c.set_output(i, {kUnknownDim});
}

void UnicodeDecode(KernelContext& k) {
  const ErrorPolicy policy(k.attrs());
  Decoder decoder(k.attrs().String("input_encoding"));
  std::vector<int64_t> splits = {0};
  std::vector<int64_t> codes;
  std::vector<int64_t> offsets;
  for (const tstring& text : k.input(0).values<tstring>()) {
    for (const Character& character : decoder.Decode(text)) {
      if (policy.strict && character.code == kMalformed) RejectCharacter(splits.size() - 1, character);
      const bool bad = policy.IsBad(character.code);
      if (bad && policy.drop) continue;
      codes.push_back(bad ? policy.replacement : character.code);
      offsets.push_back(character.offset);
    }
    splits.push_back(static_cast<int64_t>(codes.size()));
  }
  k.set_output(0, IntVector(splits, k.output_type(0)));
  k.set_output(1, IntVector(codes, DT_INT32));
  if (k.num_outputs() > 2) k.set_output(2, IntVector(offsets, DT_INT64));
}

void UnicodeTranscode(KernelContext& k) {
  const ErrorPolicy policy(k.attrs());
  Decoder decoder(k.attrs().String("input_encoding"));
  Encoder encoder(k.attrs());
  const auto in = k.input(0).values<tstring>();
  tstring* out = k.output(0).base<tstring>();
  for (size_t i = 0; i < in.size(); ++i) {
    for (const Character& character : decoder.Decode(in[i])) {
      const bool bad = policy.IsBad(character.code);
      if (bad && policy.strict) RejectCharacter(i, character);
      if (!bad || !policy.drop) encoder.Append(bad ? policy.replacement : character.code);
    }
    encoder.MoveTo(out[i]);
  }
}

void EncodeShape(ShapeContext& c) {
  c.input(0, 1);
  c.set_output(0, {RowsOfSplits(c.input(1, 1)[0])});
}

bool IsNoncharacter(int32_t code) { return (code >= 0xFDD0 && code <= 0xFDEF) || (code & 0xFFFE) == 0xFFFE; }

void UnicodeEncode(KernelContext& k) {
  const ErrorPolicy policy(k.attrs());
  Encoder encoder(k.attrs());
  const auto codes = k.input(0).values<int32_t>();
  const RowSplits splits(k.input(1));
  splits.Check(codes.size());
  tstring* out = k.output(0).base<tstring>();
  for (int64_t row = 0; row < splits.rows(); ++row) {
    for (int32_t code : codes.subspan(splits[row], splits.length(row))) {
      if (!IsScalarValue(code) || IsNoncharacter(code)) {
        Require(!policy.strict, "{} is not the code point of a Unicode character", code);
        if (!policy.drop) code = policy.replacement;
      }
      // With errors ignored, whatever can be written is.
      if (code >= 0 && code <= kLastCodePoint) encoder.Append(code);
    }
    encoder.MoveTo(out[row]);
  }
}

const OpRecord kOps[] = {
    {.name = "UnicodeDecode", .shape = DecodeShape, .run = UnicodeDecode},
    {.name = "UnicodeDecodeWithOffsets", .shape = DecodeShape, .run = UnicodeDecode},
    {.name = "UnicodeTranscode", .shape = UnchangedShape, .run = UnicodeTranscode},
    {.name = "UnicodeEncode", .shape = EncodeShape, .run = UnicodeEncode},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
