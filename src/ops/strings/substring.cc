// Lengths and parts of strings.

#include <algorithm>

#include "ops/op.h"
#include "ops/sparse/rows.h"
#include "ops/strings/text.h"

namespace runnel {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }
bool CountsCharacters(const KernelContext& k) { return k.attrs().String("unit") == "UTF8_CHAR"; }

int64_t Length(std::string_view text, bool in_characters) {
  return in_characters ? std::count_if(text.begin(), text.end(), StartsCharacter) : std::ssize(text);
}

// The bytes of the first `count` characters, or of all if there are fewer.
size_t BytesOfCharacters(std::string_view text, int64_t count) {
  size_t at = 0;
  for (; count > 0 && at < text.size(); --count) {
    for (++at; at < text.size() && !StartsCharacter(text[at]);) ++at;
  }
  return at;
}

void StringLength(KernelContext& k) {
  const bool in_characters = CountsCharacters(k);
  int32_t* out = k.output(0).base<int32_t>();
  for (const tstring& text : k.input(0).values<tstring>()) *out++ = static_cast<int32_t>(Length(text, in_characters));
}

void StringStrip(KernelContext& k) {
  tstring* out = k.output(0).base<tstring>();
  for (const tstring& text : k.input(0).values<tstring>()) *out++ = Trim(text);
}

void SubstrShape(ShapeContext& c) { c.set_output(0, BroadcastShapes(c.input(0), MergeShapes(c.input(1), c.input(2)))); }

void Substr(KernelContext& k) {
  const bool in_characters = CountsCharacters(k);
  Tensor& output = k.output(0);
  const Dims starts = IntsOf(k.input(1));
  const Dims lengths = IntsOf(k.input(2));
  const std::vector<int64_t> text_of = BroadcastPositions(k.input(0).shape(), output.shape());
  const std::vector<int64_t> range_of = BroadcastPositions(k.input(1).shape(), output.shape());
  for (size_t i = 0; i < text_of.size(); ++i) {
    std::string_view text = k.input(0).base<tstring>()[text_of[i]];
    const int64_t size = Length(text, in_characters);
    int64_t start = starts[range_of[i]];
    Require(start >= -size && start <= size, "position {} is out of range for '{}'", start, Excerpt(text));
    if (start < 0) start += size;
    text.remove_prefix(in_characters ? BytesOfCharacters(text, start) : start);
    // A negative length takes all the remaining bytes but, as in TensorFlow, no characters.
    const int64_t length = lengths[range_of[i]];
    output.base<tstring>()[i] = text.substr(0, in_characters ? BytesOfCharacters(text, length) : length);
  }
}

const OpRecord kOps[] = {
    {.name = "StringLength", .shape = UnchangedShape, .run = StringLength},
    {.name = "StringStrip", .shape = UnchangedShape, .run = StringStrip},
    {.name = "Substr", .shape = SubstrShape, .run = Substr},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
