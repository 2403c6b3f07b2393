// FastSentencepieceTokenizer. Its models are not in SentencePiece's format, and its tokens differ from that library's
// in the treatment of white space and of unknown bytes.

#include <algorithm>
#include <limits>
#include <string>

#include "ops/ragged/row_splits.h"
#include "ops/text/flat_model.h"
#include "ops/text/tokens.h"

namespace runnel {
namespace {

FlatTable ModelOf(KernelContext& k) {
  const FlatTable model(k.input(0).tensor_data());
  const auto version = model.Scalar<uint8_t>(0);
  RequireSoundModel(version == 0);
  return model;
}

// For one thread at a time.
class Encoder {
 public:
  enum Field : uint8_t {
    kStartId = 1,
    kEndId,
    kUnknownId,
    kUnknownScore,
    kIdOffset,
    kPieces,
    kScores,
    kSqueezesSpaces,
    kAddsSpace,
    kEscapesSpaces,
    kReplaced,
    kReplacements,
  };

  explicit Encoder(const FlatTable& model)
      : pieces_(model.Table(kPieces).Vector<uint32_t>(0)),
        replaced_(model.Table(kReplaced).Vector<uint32_t>(0)),
        scores_(model.Vector<float>(kScores)),
        replacements_(model.String(kReplacements)),
        unknown_id_(model.Scalar<int32_t>(kUnknownId, -1)),
        unknown_score_(model.Scalar<float>(kUnknownScore)),
        id_offset_(model.Scalar<int32_t>(kIdOffset)),
        squeezes_(model.Flag(kSqueezesSpaces)),
        adds_space_(model.Flag(kAddsSpace)),
        escapes_(model.Flag(kEscapesSpaces)) {}

  // Appends the ids of the pieces with the best sum of scores, last first.
  void Encode(std::string_view text, std::vector<int64_t>& ids) {
    if (text.empty()) return;
    Replace(text);
    TidySpaces();
    Require(text_.size() < kNoPath, "a text of {} bytes is too long", text.size());
    const std::string_view normal = text_;
    best_.assign(normal.size() + 1, {});
    Path* const best = best_.data();
    for (uint32_t at = 0; at < normal.size(); ++at) {
      const Path here = best[at];
      if (at > 0 && here.start() == kNoPath) continue;
      const float before = at == 0 ? 0 : here.score;
      if (unknown_id_ >= 0) {
        // A run of unknown bytes is one token.
        best[at + 1].Offer(before + unknown_score_, unknown_id_, here.id() == unknown_id_ ? here.start() : at);
      }
      pieces_.ForPrefixes(normal.substr(at),
                          [&](size_t length, uint32_t id) { best[at + length].Offer(before + scores_[id], id, at); });
    }
    for (Path path = best_.back(); path.start() != kNoPath; path = best[path.start()]) {
      ids.push_back(path.id() == unknown_id_ ? path.id() : path.id() + id_offset_);
    }
  }

 private:
  static constexpr uint32_t kNoPath = 0xFFFFFFFF;

  // The best way to some offset, by its last piece.
  struct Path {
    int32_t id() const { return static_cast<int32_t>(piece >> 32); }
    uint32_t start() const { return static_cast<uint32_t>(piece); }
    // Without a branch, since which one wins cannot be predicted.
    void Offer(float new_score, uint64_t new_id, uint32_t new_start) {
      const uint64_t wins = -static_cast<uint64_t>(score < new_score);
      piece ^= (piece ^ (new_id << 32 | new_start)) & wins;
      score = std::max(score, new_score);
    }

    float score = -std::numeric_limits<float>::infinity();
    uint64_t piece = ~uint64_t{0};
  };

  static bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

  // Fills `plain_`.
  void Replace(std::string_view text) {
    text_.assign(adds_space_ ? " " : "").append(text);
    plain_.clear();
    for (std::string_view rest = text_; !rest.empty();) {
      size_t longest = 0;
      size_t offset = 0;
      replaced_.ForPrefixes(rest, [&](size_t length, uint32_t value) {
        longest = length;
        offset = value;
      });
      if (longest == 0) {
        plain_ += rest[0];
      } else {
        const size_t end = replacements_.find('\0', offset);
        RequireSoundModel(end != std::string_view::npos);
        plain_.append(replacements_, offset, end - offset);
      }
      rest.remove_prefix(std::max<size_t>(longest, 1));
    }
  }

  // From `plain_` to `text_`.
  void TidySpaces() {
    while (squeezes_ && !plain_.empty() && IsSpace(plain_.back())) plain_.pop_back();
    text_.clear();
    for (size_t i = 0; i < plain_.size(); ++i) {
      char c = plain_[i];
      for (; squeezes_ && IsSpace(c) && IsSpace(plain_[i + 1]); ++i) c = ' ';
      if (escapes_ && IsSpace(c)) {
        text_ += "\u2581";
      } else {
        text_ += c;
      }
    }
  }

  const DoubleArray pieces_;
  const DoubleArray replaced_;
  const FlatVector<float> scores_;
  const std::string_view replacements_;
  const int32_t unknown_id_;
  const float unknown_score_;
  const int32_t id_offset_;
  const bool squeezes_;
  const bool adds_space_;
  const bool escapes_;
  std::string plain_;
  std::string text_;
  std::vector<Path> best_;
};

void TokenizeShape(ShapeContext& c) {
  Require(c.output_type(0) == DT_INT32, "out_type must be int32, since the model does not spell its pieces");
  for (int i = 4; i < 7; ++i) c.input(i, 0);
  VectorShapes(c);
  c.set_output(1, Shape({AddDims(c.input(1, 1)[0], 1)}));
}

void Tokenize(KernelContext& k) {
  const FlatTable model = ModelOf(k);
  Encoder encoder(model);
  std::vector<int64_t> ids, splits{0};
  for (const tstring& text : k.input(1).values<tstring>()) {
    if (k.input(5).item<bool>()) ids.push_back(model.Scalar<int32_t>(Encoder::kEndId));
    encoder.Encode(text, ids);
    if (k.input(4).item<bool>()) ids.push_back(model.Scalar<int32_t>(Encoder::kStartId));
    if (!k.input(6).item<bool>()) std::reverse(ids.begin() + splits.back(), ids.end());
    splits.push_back(std::ssize(ids));
  }
  SetInts(k, 0, ids);
  SetInts(k, 1, splits);
}

void DetokenizeShape(ShapeContext& c) {
  c.input(1, 1);
  c.set_output(0, Shape({RowsOfSplits(c.input(2, 1)[0])}));
}

void Detokenize(KernelContext& k) {
  enum Field : uint8_t { kIdOffset = 1, kPieces, kDropsFirstSpace = 5 };
  const FlatTable model = ModelOf(k);
  const RowSplits rows(k.input(2));
  rows.CheckWithin(k.input(1).NumElements());
  const int64_t id_offset = model.Scalar<int32_t>(kIdOffset);
  std::string text;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    text.clear();
    for (int64_t i = rows[row]; i < rows[row + 1]; ++i) {
      const std::string_view piece = model.Piece(kPieces, k.input(1).base<int32_t>()[i] - id_offset);
      text += piece.substr(i == rows[row] && piece.starts_with(' ') && model.Flag(kDropsFirstSpace) ? 1 : 0);
    }
    k.output(0).base<tstring>()[row] = text;
  }
}

const OpRecord kOps[] = {
    {.name = "TFText>FastSentencepieceTokenize", .shape = TokenizeShape, .run = Tokenize},
    {.name = "TFText>FastSentencepieceDetokenize", .shape = DetokenizeShape, .run = Detokenize},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
