// Unicode's normal forms and case folding. utf8proc maps and composes characters; the text is cut into segments here,
// so that malformed bytes pass and offsets can be traced back.

#include <utf8proc.h>

#include <algorithm>
#include <string>

#include "base/objects.h"
#include "ops/op.h"
#include "ops/ragged/row_splits.h"
#include "ops/strings/text.h"
#include "ops/strings/unicode.h"
#include "ops/text/characters.h"

namespace runnel {
namespace {

// Which parts of one text were replaced.
class OffsetsMap final : public VariantValue {
 public:
  struct Change {
    int64_t start;  // In the result, as is `end`.
    int64_t end;
    int64_t source_end;
  };

  std::string_view TypeName() const override { return "offsets map"; }

  // An offset within a replacement maps to the end of what was replaced.
  int64_t SourceOf(int64_t offset) const {
    offset = std::clamp<int64_t>(offset, 0, size);
    const auto after = std::partition_point(changes.begin(), changes.end(),
                                            [&](const Change& change) { return change.start < offset; });
    if (after == changes.begin()) return offset;
    return after[-1].source_end + std::max<int64_t>(offset - after[-1].end, 0);
  }

  std::vector<Change> changes;
  int64_t size = 0;
};

int CombiningClass(int32_t code) { return code < 0x300 ? 0 : utf8proc_get_property(code)->combining_class; }

// Reserved as ignorable, which utf8proc records only of assigned characters.
bool IsReservedIgnorable(int32_t code) {
  return code == 0x2065 || (code >= 0xFFF0 && code <= 0xFFF8) || (code >= 0xE0000 && code <= 0xE0FFF);
}

size_t Compose(int32_t* codes, size_t count) {
  return utf8proc_normalize_utf32(codes, static_cast<utf8proc_ssize_t>(count),
                                  static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE));
}

bool Compose(int32_t first, int32_t second) {
  int32_t pair[] = {first, second};
  return Compose(pair, 2) == 1;
}

// Whether anything composes with this character. The list has the second parts of all compositions, with one vowel
// and one final for Hangul.
bool TakesMarks(int32_t code) {
  constexpr int32_t kSeconds[] = {
      0x300,  0x301,  0x302,  0x303,  0x304,   0x306,   0x307,   0x308,   0x309,   0x30A,   0x30B,   0x30C,  0x30F,
      0x311,  0x313,  0x314,  0x31B,  0x323,   0x324,   0x325,   0x326,   0x327,   0x328,   0x32D,   0x32E,  0x330,
      0x331,  0x338,  0x342,  0x345,  0x653,   0x654,   0x655,   0x93C,   0x9BE,   0x9D7,   0xB3E,   0xB56,  0xB57,
      0xBBE,  0xBD7,  0xC56,  0xCC2,  0xCD5,   0xCD6,   0xD3E,   0xD57,   0xDCA,   0xDCF,   0xDDF,   0x102E, 0x1161,
      0x11A8, 0x1B35, 0x3099, 0x309A, 0x110BA, 0x11127, 0x1133E, 0x11357, 0x114B0, 0x114BA, 0x114BD, 0x115AF};
  return std::any_of(std::begin(kSeconds), std::end(kSeconds), [&](int32_t second) { return Compose(code, second); });
}

// For one thread at a time.
class Normalizer {
 public:
  explicit Normalizer(int options) : options_(options) {}

  // The result lasts until the next call. `map` may be null.
  std::string_view Run(std::string_view text, OffsetsMap* map) {
    text_ = text;
    map_ = map;
    out_.clear();
    segment_.clear();
    for (size_t at = 0; at < text.size();) {
      // Of a run of ASCII, only the last character can combine with anything.
      size_t end = at;
      while (end < text.size() && static_cast<uint8_t>(text[end]) < 0x80) ++end;
      if (end < text.size() && end > at) --end;
      if (end > at) Copy(at, end);
      at = end;
      if (at == text.size()) break;
      const int32_t code = ReadUtf8(text, at);
      if (code == kMalformed && !Has(UTF8PROC_COMPOSE)) {
        Add(kReplacementCharacter, end);
      } else if (code == kMalformed || IsRecentCharacter(code)) {
        Copy(end, at);
      } else if (!Has(UTF8PROC_IGNORE) || !IsReservedIgnorable(code)) {
        Add(code, end);
      }
    }
    Flush(text.size());
    if (map != nullptr) map->size = static_cast<int64_t>(out_.size());
    return out_;
  }

  bool Has(int option) const { return (options_ & option) != 0; }

 private:
  void Copy(size_t begin, size_t end) {
    Flush(begin);
    out_.append(text_, begin, end - begin);
    if (!Has(UTF8PROC_CASEFOLD)) return;
    for (char& c : Span<char>(out_.data() + out_.size() - (end - begin), end - begin)) {
      c = static_cast<char>(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
  }

  void Add(int32_t code, size_t offset) {
    constexpr int kLongest = 32;  // No character has more than 18 parts.
    int32_t parts[kLongest];
    const auto count =
        utf8proc_decompose_char(code, parts, kLongest, static_cast<utf8proc_option_t>(options_), nullptr);
    if (count <= 0) return;
    const bool is_starter = CombiningClass(parts[0]) == 0;
    if (!segment_.empty() && (is_starter ? !Joins(parts[0]) : map_ != nullptr && IsClosed())) Flush(offset);
    if (segment_.empty()) segment_start_ = offset;
    segment_.insert(segment_.end(), parts, parts + count);
  }

  // Whether a starter composes with the end of the segment, as some vowel signs and Hangul's vowels and finals do.
  bool Joins(int32_t starter) {
    if (!Has(UTF8PROC_COMPOSE) || starter < 0x300) return false;
    const utf8proc_category_t category = utf8proc_category(starter);
    const bool is_jamo = (starter >= 0x1161 && starter <= 0x1175) || (starter >= 0x11A8 && starter <= 0x11C2);
    if (!is_jamo && category != UTF8PROC_CATEGORY_MC && category != UTF8PROC_CATEGORY_MN) return false;
    Settle();
    return Compose(segment_.back(), starter);
  }

  // Whether no mark can change the segment. The result is the same either way, but ICU traces offsets apart there.
  bool IsClosed() {
    if (CombiningClass(segment_.back()) != 0) return false;
    Settle();
    return !TakesMarks(segment_.back());
  }

  // Puts each run of marks in order, and composes.
  void Settle() {
    if (segment_.size() < 2) return;
    const auto by_class = [](int32_t a, int32_t b) { return CombiningClass(a) < CombiningClass(b); };
    for (auto run = segment_.begin(); run != segment_.end();) {
      const auto end = std::find_if(run + 1, segment_.end(), [](int32_t code) { return CombiningClass(code) == 0; });
      if (!std::is_sorted(run, end, by_class)) std::stable_sort(run, end, by_class);
      run = end;
    }
    if (Has(UTF8PROC_COMPOSE)) segment_.resize(Compose(segment_.data(), segment_.size()));
  }

  // Writes the segment, which ends at this offset of the text.
  void Flush(size_t end) {
    if (segment_.empty()) return;
    Settle();
    const size_t start = out_.size();
    for (const int32_t code : segment_) AppendUtf8(code, out_);
    segment_.clear();
    if (map_ != nullptr && std::string_view(out_).substr(start) != text_.substr(segment_start_, end - segment_start_)) {
      map_->changes.push_back(
          {static_cast<int64_t>(start), static_cast<int64_t>(out_.size()), static_cast<int64_t>(end)});
    }
  }

  int options_;
  std::string_view text_;
  OffsetsMap* map_ = nullptr;
  std::string out_;
  std::vector<int32_t> segment_;
  size_t segment_start_ = 0;
};

int OptionsOf(const Attrs& attrs) {
  if (!attrs.Has("normalization_form")) return UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
  std::string form = attrs.String("normalization_form");
  for (char& c : form) c = static_cast<char>(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
  Require(form == "NFC" || form == "NFD" || form == "NFKC" || form == "NFKD",
          "the normalization form must be NFC, NFD, NFKC or NFKD, not '{}'", Excerpt(form));
  return (form.back() == 'C' ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (form[2] == 'K' ? UTF8PROC_COMPAT : 0);
}

void NormalizeShape(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.set_output(i, c.input(0));
}

void Normalize(KernelContext& k) {
  Normalizer normalizer(OptionsOf(k.attrs()));
  tstring* out = k.output(0).base<tstring>();
  Variant* maps = k.num_outputs() > 1 ? k.output(1).base<Variant>() : nullptr;
  for (const tstring& text : k.input(0).values<tstring>()) {
    auto map = maps != nullptr ? std::make_shared<OffsetsMap>() : nullptr;
    *out++ = normalizer.Run(text, map.get());
    if (maps != nullptr) (maps++)->value = std::move(map);
  }
}

void SourceOffsetsShape(ShapeContext& c) { c.set_output(0, c.input(1, 1)); }

void FindSourceOffsets(KernelContext& k) {
  const auto maps = k.input(0).values<Variant>();
  const auto offsets = k.input(1).values<int64_t>();
  const RowSplits splits(k.input(2));
  splits.Check(k.input(1).NumElements());
  Require(splits.rows() <= maps.size(), "there are {} rows of offsets, but only {} maps", splits.rows(), maps.size());
  int64_t* out = k.output(0).base<int64_t>();
  for (int64_t row = 0; row < splits.rows(); ++row) {
    const auto& map = VariantOf<OffsetsMap>(maps[row], "map of offsets");
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) out[i] = map.SourceOf(offsets[i]);
  }
}

const OpRecord kOps[] = {
    {.name = "CaseFoldUTF8", .shape = NormalizeShape, .run = Normalize},
    {.name = "NormalizeUTF8", .shape = NormalizeShape, .run = Normalize},
    {.name = "NormalizeUTF8WithOffsetsMap", .shape = NormalizeShape, .run = Normalize},
    {.name = "FindSourceOffsets", .shape = SourceOffsetsShape, .run = FindSourceOffsets},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
