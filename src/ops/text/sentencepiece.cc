// The ops of SentencepieceTokenizer.

#include <algorithm>

#include "ops/ragged/row_splits.h"
#include "ops/resources.h"
#include "ops/state/handles.h"
#include "ops/text/sentencepiece_model.h"
#include "ops/text/tokens.h"

namespace runnel {
namespace {

using Piece = SentencepieceModel::Piece;
using Pieces = SentencepieceModel::Pieces;

const SentencepieceModel& ModelOf(KernelContext& k) {
  return InputResource<SentencepieceModel>(k, 0, "SentencePiece model");
}

void Load(KernelContext& k) {
  k.set_output(0, NodeResource(k, k.attrs().Bool("use_node_name_sharing"), [&]() -> std::shared_ptr<Resource> {
                 return std::make_shared<SentencepieceModel>(k.attrs().String("model"));
               }));
}

// An op's last three inputs: add_bos, add_eos and reverse.
class Framing {
 public:
  Framing(KernelContext& k, const SentencepieceModel& model) : reverses_(k.input(k.num_inputs() - 1).item<bool>()) {
    if (k.input(k.num_inputs() - 3).item<bool>()) start_ = model.StartMark();
    if (k.input(k.num_inputs() - 2).item<bool>()) end_ = model.EndMark();
  }

  // `element` turns a Piece into an element of the row.
  template <class T, class Element>
  void Apply(std::vector<T>& row, const Element& element) const {
    if (start_) row.insert(row.begin(), std::invoke(element, *start_));
    if (end_) row.push_back(std::invoke(element, *end_));
    if (reverses_) std::reverse(row.begin(), row.end());
  }

 private:
  std::optional<Piece> start_;
  std::optional<Piece> end_;
  bool reverses_;
};

void CheckFraming(ShapeContext& c) {
  for (int i = c.num_inputs() - 3; i < c.num_inputs(); ++i) c.input(i, 0);
}

void TokenizeShape(ShapeContext& c) {
  CheckFraming(c);
  VectorShapes(c);
  const Shape texts = c.input(1, 1);
  for (const int i : {2, 3}) {
    if (c.input(i).rank() > 0) MergeShapes(c.input(i), texts);
  }
  if (c.attrs().Bool("return_nbest")) {
    c.input(2, 0);
  } else {
    c.set_output(1, Shape({AddDims(texts[0], 1)}));
  }
}

// A setting is one for all the texts, or one for each.
template <class T>
T SettingAt(const Tensor& setting, int64_t i) {
  return setting.base<T>()[setting.dims() == 0 ? 0 : i];
}

void ForEachText(KernelContext& k, FunctionRef<void(int64_t, std::string_view)> body) {
  constexpr int64_t kCyclesPerText = 5000;
  k.pool().For(k.input(1).NumElements(), kCyclesPerText, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i, k.input(1).base<tstring>()[i]);
  });
}

// The usual request: the best ids, and nothing else.
void TokenizeToIds(KernelContext& k, const SentencepieceModel& model, const Framing& framing) {
  std::vector<std::vector<int32_t>> rows(k.input(1).NumElements());
  ForEachText(k, [&](int64_t i, std::string_view text) {
    rows[i] = model.EncodeIds(text);
    framing.Apply(rows[i], &Piece::id);
  });
  std::vector<int64_t> splits{0};
  for (const auto& row : rows) splits.push_back(splits.back() + std::ssize(row));
  int32_t* out = k.output(0, {splits.back()}).base<int32_t>();
  for (const auto& row : rows) out = std::copy(row.begin(), row.end(), out);
  SetInts(k, 1, splits);
}

void Tokenize(KernelContext& k) {
  const SentencepieceModel& model = ModelOf(k);
  const Framing framing(k, model);
  const auto choices = k.input(2).values<int32_t>();
  const bool gives_best = k.attrs().Bool("return_nbest");
  const bool gives_ids = k.output_type(0) == DT_INT32;
  const bool draws =
      std::any_of(choices.begin(), choices.end(), [](int32_t count) { return count != 0 && count != 1; });
  if (gives_ids && !gives_best && !draws && k.num_outputs() == 2) return TokenizeToIds(k, model, framing);

  if (gives_best) Require(choices[0] >= 1, "with return_nbest, nbest_size must be positive, not {}", choices[0]);
  std::vector<std::vector<Pieces>> found(k.input(1).NumElements());
  ForEachText(k, [&](int64_t i, std::string_view text) {
    if (gives_best) {
      found[i] = model.EncodeBest(text, choices[0]);
    } else {
      found[i].push_back(model.Encode(text, SettingAt<int32_t>(k.input(2), i), SettingAt<float>(k.input(3), i)));
    }
  });
  Tokens tokens;
  std::vector<int64_t> ids;
  for (std::vector<Pieces>& rows : found) {
    for (Pieces& row : rows) {
      framing.Apply(row, std::identity());
      for (const Piece& piece : row) {
        tokens.Add(piece.text, piece.start, piece.end);
        ids.push_back(piece.id);
      }
      tokens.EndRow();
    }
  }
  gives_ids ? SetInts(k, 0, ids) : SetStrings(k, 0, tokens.pieces);
  SetInts(k, 1, tokens.splits);
  if (k.num_outputs() == 2) return;
  SetInts(k, 2, tokens.starts);
  SetInts(k, 3, tokens.ends);
}

void DetokenizeShape(ShapeContext& c) {
  CheckFraming(c);
  c.input(1, 1);
  c.set_output(0, Shape({RowsOfSplits(c.input(2, 1)[0])}));
}

void Detokenize(KernelContext& k) {
  const SentencepieceModel& model = ModelOf(k);
  const Framing framing(k, model);
  const Tensor& tokens = k.input(1);
  const RowSplits rows(k.input(2));
  rows.CheckWithin(tokens.NumElements());
  std::vector<std::string_view> pieces;
  for (int64_t row = 0; row < rows.rows(); ++row) {
    pieces.clear();
    for (int64_t i = rows[row]; i < rows[row + 1]; ++i) {
      pieces.push_back(tokens.dtype() == DT_STRING ? tokens.base<tstring>()[i].view()
                                                   : std::string_view(model.PieceOf(tokens.base<int32_t>()[i])));
    }
    framing.Apply(pieces, &Piece::text);
    k.output(0).base<tstring>()[row] = model.Decode(pieces);
  }
}

void VocabularySize(KernelContext& k) { *k.output(0).base<int32_t>() = ModelOf(k).size(); }

void LookupShape(ShapeContext& c) { c.set_output(0, c.input(1)); }

void IdToString(KernelContext& k) {
  const SentencepieceModel& model = ModelOf(k);
  tstring* out = k.output(0).base<tstring>();
  for (const int32_t id : k.input(1).values<int32_t>()) *out++ = model.PieceOf(id);
}

void StringToId(KernelContext& k) {
  const SentencepieceModel& model = ModelOf(k);
  int32_t* out = k.output(0).base<int32_t>();
  for (const tstring& piece : k.input(1).values<tstring>()) *out++ = model.IdOf(piece);
}

const OpRecord kOps[] = {
    {.name = "SentencepieceOp", .shape = ScalarShapes, .run = Load, .flags = kReadOnly},
    {.name = "SentencepieceTokenizeOp", .shape = TokenizeShape, .run = Tokenize, .flags = kReadOnly},
    {.name = "SentencepieceTokenizeWithOffsetsOp", .shape = TokenizeShape, .run = Tokenize, .flags = kReadOnly},
    {.name = "SentencepieceDetokenizeOp", .shape = DetokenizeShape, .run = Detokenize, .flags = kReadOnly},
    {.name = "SentencepieceVocabSizeOp", .shape = ScalarShapes, .run = VocabularySize, .flags = kReadOnly},
    {.name = "SentencepieceIdToStringOp", .shape = LookupShape, .run = IdToString, .flags = kReadOnly},
    {.name = "SentencepieceStringToIdOp", .shape = LookupShape, .run = StringToId, .flags = kReadOnly},
};
const OpFamily kFamily(kOps);

}  // namespace
}  // namespace runnel
