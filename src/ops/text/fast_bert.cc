// The two halves of FastBertTokenizer: a table of replacements for characters, and WordPiece in linear time, as in
// "Fast WordPiece Tokenization" by Song and others (2021).

#include <array>
#include <string>

#include "ops/ragged/row_splits.h"
#include "ops/strings/unicode.h"
#include "ops/text/characters.h"
#include "ops/text/flat_model.h"
#include "ops/text/tokens.h"

namespace runnel {
namespace {

void NormalizeShape(ShapeContext& c) {
  TokenizerShape<2>(c);
  c.set_output(0, c.input(0, 1));
}

void Normalize(KernelContext& k) {
  enum Field : uint8_t { kTrie = 1, kEntryOfNul, kReplacements };
  // An entry has this flag, then 24 bits of offset into the replacements and 6 of length.
  constexpr uint32_t kIsReplaced = 1U << 30;
  const FlatTable model(k.input(1).tensor_data());
  const DoubleArray trie(model.Vector<uint32_t>(kTrie));
  const std::string_view replacements = model.String(kReplacements);
  const auto entry_of = [&](std::string_view character) -> uint32_t {
    if (character[0] == '\0') return model.Scalar<uint32_t>(kEntryOfNul);
    uint32_t node = 0;
    return trie.Descend(node, character) && trie.HasValue(node) ? trie.Value(node) : 0;
  };
  std::array<uint32_t, 0x80> ascii_entries;
  constexpr uint32_t kNotRead = ~0U;
  ascii_entries.fill(kNotRead);
  const bool traced = k.attrs().Bool("get_offsets");
  std::vector<int64_t> offsets, splits{0};
  std::string normal;
  tstring* out = k.output(0).base<tstring>();
  for (const std::string_view text : k.input(0).values<tstring>()) {
    normal.clear();
    size_t copied = 0;
    const auto copy_until = [&](size_t end) {
      normal.append(text, copied, end - copied);
      for (; traced && copied < end; ++copied) offsets.push_back(static_cast<int64_t>(copied));
    };
    for (size_t at = 0; at < text.size();) {
      const size_t start = at;
      const uint32_t code = ReadUtf8(text, at);
      uint32_t entry = code < ascii_entries.size() ? ascii_entries[code] : kNotRead;
      if (entry == kNotRead) {
        entry = entry_of({&text[start], at - start});
        if (code < ascii_entries.size()) ascii_entries[code] = entry;
      }
      if ((entry & kIsReplaced) == 0) continue;
      const size_t offset = (entry & ~kIsReplaced) >> 6;
      const size_t length = entry & 63;
      RequireSoundModel(length == 0 || offset + length <= replacements.size());
      copy_until(start);
      if (length > 0) normal.append(replacements, offset, length);
      if (traced) offsets.insert(offsets.end(), length, static_cast<int64_t>(start));
      copied = at;
    }
    copy_until(text.size());
    if (traced) offsets.push_back(std::ssize(text));
    splits.push_back(std::ssize(offsets));
    *out++ = normal;
  }
  SetInts(k, 1, offsets);
  SetInts(k, 2, splits);
}

enum WordpieceField : uint8_t {
  kTrie,
  kFailures,
  kPops,
  kSuffixRoot,
  kMaxBytes,
  kSuffixMark,
  kUnknown,
  kUnknownId,
  kPiecesOfSuffixMark,
  kAfterPunctuation,
  kSplitsWords,
  kDetokenizes,
  kVocabulary,
  kIsSuffix,
};

// Walks a trie of the vocabulary. Where a node has no edge for the next byte, its failure says which pieces are then
// certain, and which node stands for the bytes that are left over. For one thread at a time.
class Wordpieces {
 public:
  explicit Wordpieces(const FlatTable& model)
      : trie_(model.Vector<uint32_t>(kTrie)),
        failures_(model.Vector<Failure>(kFailures)),
        pops_(model.Vector<uint32_t>(kPops)),
        pieces_of_mark_(model.Vector<uint32_t>(kPiecesOfSuffixMark)),
        suffix_mark_(model.String(kSuffixMark)),
        unknown_(model.String(kUnknown)),
        unknown_id_(model.Scalar<int32_t>(kUnknownId)),
        max_bytes_(model.Scalar<int32_t>(kMaxBytes)),
        suffix_root_(model.Scalar<uint32_t>(kSuffixRoot)),
        after_punctuation_(model.Scalar<uint32_t>(kAfterPunctuation)) {}

  void AddWord(std::string_view word) {
    text_ = word;
    StartWord(0);
    if (word.empty()) return;
    bool fits = std::ssize(word) <= max_bytes_;
    for (size_t i = 0; fits && i < word.size(); ++i) fits = Consume({&word[i], 1});
    fits ? EndWord(word.size()) : GiveUp(word.size());
  }

  void AddText(std::string_view text) {
    text_ = text;
    int32_t previous = 0;
    for (size_t at = 0; at < text.size();) {
      StartWord(at);
      size_t next = at;
      int32_t code = 0;
      for (; at < text.size(); at = next, previous = code) {
        code = ReadUtf8(text, next);
        if (static_cast<int64_t>(next - word_start_) > max_bytes_ || !Consume({&text[at], next - at})) break;
      }
      if (at == text.size() || IsWhiteSpace(code)) {
        EndWord(at);
        at = next;
      } else if (at > word_start_ && (StandsAlone(code) || StandsAlone(previous))) {
        EndWord(at);
      } else {
        at = StandsAlone(code) ? next : EndOfWord(next);
        GiveUp(at);
      }
    }
  }

  Tokens tokens;
  std::vector<int64_t> ids;

 private:
  struct Failure {
    uint32_t node;  // Or kNoNode.
    uint32_t pops;  // An offset in the upper 24 bits, and a count less one in the others.
  };
  static constexpr uint32_t kNoNode = 0xFFFFFFFF;
  // A piece has this flag, then 22 bits of id and 8 of length less one, not counting the suffix mark.
  static constexpr uint32_t kIsSuffixPiece = 1U << 30;

  static int32_t IdOf(uint32_t piece) { return static_cast<int32_t>((piece & (kIsSuffixPiece - 1)) >> 8); }

  void StartWord(size_t start) {
    word_start_ = done_ = start;
    first_token_ = tokens.size();
    node_ = 0;
  }

  size_t EndOfWord(size_t at) const {
    for (size_t next = at; at < text_.size(); at = next) {
      const int32_t code = ReadUtf8(text_, next);
      if (IsWhiteSpace(code) || StandsAlone(code)) break;
    }
    return at;
  }

  bool Consume(std::string_view bytes) {
    while (!trie_.Descend(node_, bytes)) {
      if (!FollowFailure()) return false;
    }
    return true;
  }

  // Emits at least one piece if it succeeds, and so cannot go round for ever.
  bool FollowFailure() {
    const Failure failure = failures_[node_];
    if (trie_.HasValue(node_)) {
      Emit(trie_.Value(node_));
    } else if (failure.node == kNoNode) {
      return false;
    } else {
      for (uint32_t i = 0; i <= (failure.pops & 0xFF); ++i) Emit(pops_[(failure.pops >> 8) + i]);
    }
    node_ = failure.node;
    return true;
  }

  void Emit(uint32_t piece) {
    const bool is_first = done_ == word_start_;
    // A word may itself start with the suffix mark.
    const size_t length = (piece & 0xFF) + 1 + (is_first && (piece & kIsSuffixPiece) != 0 ? suffix_mark_.size() : 0);
    RequireSoundModel(length <= text_.size() - done_);
    std::string_view spelling = IdOf(piece) == unknown_id_ ? unknown_ : text_.substr(done_, length);
    if (!is_first) spelling = marked_.assign(suffix_mark_).append(spelling);
    tokens.Add(spelling, done_, done_ + length);
    ids.push_back(IdOf(piece));
    done_ += length;
  }

  void EndWord(size_t end) {
    if (node_ == 0) return;
    if (node_ == suffix_root_ && tokens.size() == first_token_) {
      if (pieces_of_mark_.size() == 1 && IdOf(pieces_of_mark_[0]) == unknown_id_) return GiveUp(end);
      for (uint32_t i = 0; i < pieces_of_mark_.size(); ++i) Emit(pieces_of_mark_[i]);
    }
    while (node_ != suffix_root_ && node_ != after_punctuation_) {
      if (!FollowFailure()) return GiveUp(end);
    }
  }

  // Makes the whole word one unknown token.
  void GiveUp(size_t end) {
    tokens.Truncate(first_token_);
    ids.resize(first_token_);
    tokens.Add(unknown_, word_start_, end);
    ids.push_back(unknown_id_);
  }

  const DoubleArray trie_;
  const FlatVector<Failure> failures_;
  const FlatVector<uint32_t> pops_;
  const FlatVector<uint32_t> pieces_of_mark_;
  const std::string_view suffix_mark_;
  const std::string_view unknown_;
  const int32_t unknown_id_;
  const int32_t max_bytes_;
  const uint32_t suffix_root_;
  const uint32_t after_punctuation_;

  std::string_view text_;
  size_t word_start_ = 0;
  size_t done_ = 0;  // The end of the last piece.
  int64_t first_token_ = 0;
  uint32_t node_ = 0;
  std::string marked_;
};

void Tokenize(KernelContext& k) {
  const FlatTable model(k.input(1).tensor_data());
  const bool splits_words = model.Flag(kSplitsWords);
  Wordpieces found(model);
  for (const tstring& text : k.input(0).values<tstring>()) {
    splits_words ? found.AddText(text) : found.AddWord(text);
    found.tokens.EndRow();
  }
  SetStrings(k, 0, found.tokens.pieces);
  SetInts(k, 1, found.ids);
  SetInts(k, 2, found.tokens.splits);
  SetInts(k, 3, found.tokens.starts);
  SetInts(k, 4, found.tokens.ends);
}

void DetokenizeShape(ShapeContext& c) {
  c.input(0, 1);
  c.set_output(0, Shape({RowsOfSplits(c.input(1, 1)[0])}));
}

void Detokenize(KernelContext& k) {
  const FlatTable model(k.input(2).tensor_data());
  const RowSplits rows(k.input(1));
  rows.CheckWithin(k.input(0).NumElements());
  if (!model.Flag(kDetokenizes)) {
    Fail(StatusCode::kFailedPrecondition,
         "the model has no vocabulary: make the tokenizer with support_detokenization=True");
  }
  const auto is_suffix = model.Vector<uint8_t>(kIsSuffix);
  std::string text;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    text.clear();
    for (int64_t i = rows[row]; i < rows[row + 1]; ++i) {
      const int32_t id = k.input(0).base<int32_t>()[i];
      const std::string_view piece = model.Piece(kVocabulary, id);
      if (i == rows[row] && is_suffix[id] != 0) text += model.String(kSuffixMark);
      if (i > rows[row] && is_suffix[id] == 0) text += ' ';
      text += piece;
    }
    k.output(0).base<tstring>()[row] = text;
  }
}

const OpRecord kOps[] = {
    {.name = "FastBertNormalize", .shape = NormalizeShape, .run = Normalize},
    {.name = "FastWordpieceTokenizeWithOffsets", .shape = TokenizerShape<2>, .run = Tokenize},
    {.name = "TFText>FastWordpieceDetokenize", .shape = DetokenizeShape, .run = Detokenize},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
