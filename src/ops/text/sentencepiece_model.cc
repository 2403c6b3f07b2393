#include "ops/text/sentencepiece_model.h"

#include <google/protobuf/unknown_field_set.h>
#include <sentencepiece_processor.h>

#include <exception>
#include <limits>
#include <new>

#include "ops/text/flat_model.h"

#ifdef RUNNEL_PRIVATE_SENTENCEPIECE
#include <model_interface.h>
#include <normalizer.h>
#endif

namespace runnel {
namespace {

void Check(const sentencepiece::util::Status& status) {
  if (!status.ok()) Reject("SentencePiece reports: {}", std::string_view(status.error_message()));
}

// The library counts bytes in an int, and normalising can make a text eleven times as long.
void CheckLength(std::string_view text) {
  constexpr size_t kLongest = size_t{1} << 27;
  Require(text.size() <= kLongest, "a text of {} bytes is over SentencePiece's limit of {}", text.size(), kLongest);
}

std::vector<std::string> BytesFields(std::string_view message, std::initializer_list<int> numbers) {
  google::protobuf::UnknownFieldSet fields;
  RequireSoundModel(message.size() <= std::numeric_limits<int>::max() &&
                    fields.ParseFromArray(message.data(), static_cast<int>(message.size())));
  std::vector<std::string> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) continue;
    for (const int number : numbers) {
      if (field.number() == number) found.emplace_back(field.length_delimited());
    }
  }
  return found;
}

// The library trusts a model's maps of characters. Each is the size of a trie, the trie, and the strings it points to.
void VerifyCharacterMaps(std::string_view model) {
  constexpr int kNormalizer = 3, kDenormalizer = 5, kCharacterMap = 2;
  for (const std::string& normalizer : BytesFields(model, {kNormalizer, kDenormalizer})) {
    for (const std::string& bytes : BytesFields(normalizer, {kCharacterMap})) {
      if (bytes.empty()) continue;
      const size_t trie_size = ModelScalar<uint32_t>(bytes, 0);
      const std::string_view rest = std::string_view(bytes).substr(sizeof(uint32_t));
      RequireSoundModel(trie_size >= sizeof(uint32_t) && trie_size <= rest.size());
      DoubleArray(FlatVector<uint32_t>(rest.substr(0, trie_size))).Verify(rest.size() - trie_size);
    }
  }
}

SentencepieceModel::Pieces PiecesOf(const sentencepiece::ImmutableSentencePieceText& text) {
  SentencepieceModel::Pieces pieces;
  pieces.reserve(text.pieces_size());
  for (const auto& piece : text.pieces()) {
    pieces.push_back({piece.piece(), static_cast<int32_t>(piece.id()), piece.begin(), piece.end()});
  }
  return pieces;
}

#ifdef RUNNEL_PRIVATE_SENTENCEPIECE
// Calls visit(id, piece, start, end) for the best segmentation of a normalised text.
template <class Visit>
void ForEachPiece(const sentencepiece::ModelInterface& model, std::string_view normal, const Visit& visit) {
  const auto pieces = model.Encode(normal);
  size_t end = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const int32_t id = pieces[i].second;
    const size_t start = end;
    end += pieces[i].first.size();
    const bool is_unknown = model.IsUnknown(id);
    if (is_unknown && model.ByteFallbackEnabled()) {
      // The last byte stands for the whole character.
      for (size_t at = start; at < end; ++at) {
        const std::string byte = sentencepiece::ByteToPiece(normal[at]);
        visit(model.PieceToId(byte), byte, start, at + 1 == end ? end : start);
      }
      continue;
    }
    // A run of unknown pieces is one token.
    while (is_unknown && i + 1 < pieces.size() && pieces[i + 1].second == id) end += pieces[++i].first.size();
    visit(id, normal.substr(start, end - start), start, end);
  }
}
#endif

}  // namespace

SentencepieceModel::SentencepieceModel(std::string_view serialized)
    : processor_(std::make_unique<sentencepiece::SentencePieceProcessor>()) {
  Require(!serialized.empty(), "the attribute 'model' must hold a serialized SentencePiece model");
  VerifyCharacterMaps(serialized);
  sentencepiece::util::Status status;
  try {
    status = processor_->LoadFromSerializedProto(serialized);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {  // From building the trie of the pieces.
    Reject("the SentencePiece model is damaged: {}", std::string_view(error.what()));
  }
  Check(status);
}

SentencepieceModel::~SentencepieceModel() = default;

int32_t SentencepieceModel::size() const { return processor_->GetPieceSize(); }

int32_t SentencepieceModel::IdOf(std::string_view piece) const { return processor_->PieceToId(piece); }

const std::string& SentencepieceModel::PieceOf(int32_t id) const {
  Require(id >= 0 && id < size(), "the id {} is not in the vocabulary of {} pieces", id, size());
  return processor_->IdToPiece(id);
}

SentencepieceModel::Piece SentencepieceModel::StartMark() const {
  const int32_t id = processor_->bos_id();
  Require(id >= 0, "add_bos is set, but the model has no piece for the start of a sentence");
  return {PieceOf(id), id};
}

SentencepieceModel::Piece SentencepieceModel::EndMark() const {
  const int32_t id = processor_->eos_id();
  Require(id >= 0, "add_eos is set, but the model has no piece for the end of a sentence");
  return {PieceOf(id), id};
}

SentencepieceModel::Pieces SentencepieceModel::Encode(std::string_view text, int32_t choices, float alpha) const {
  CheckLength(text);
#ifdef RUNNEL_PRIVATE_SENTENCEPIECE
  if (choices == 0 || choices == 1) {
    std::string normal;
    std::vector<size_t> sources;
    Check(processor_->normalizer_->Normalize(text, &normal, &sources));
    Pieces pieces;
    pieces.reserve(text.size() / 3 + 2);
    ForEachPiece(*processor_->model_, normal, [&](int32_t id, std::string_view piece, size_t start, size_t end) {
      pieces.push_back(
          {std::string(piece), id, static_cast<uint32_t>(sources[start]), static_cast<uint32_t>(sources[end])});
    });
    return pieces;
  }
#endif
  sentencepiece::ImmutableSentencePieceText result;
  Check(choices == 0 || choices == 1 ? processor_->Encode(text, result.mutable_proto())
                                     : processor_->SampleEncode(text, choices, alpha, result.mutable_proto()));
  return PiecesOf(result);
}

std::vector<int32_t> SentencepieceModel::EncodeIds(std::string_view text) const {
  CheckLength(text);
  std::vector<int32_t> ids;
#ifdef RUNNEL_PRIVATE_SENTENCEPIECE
  ids.reserve(text.size() / 2 + 2);
  ForEachPiece(*processor_->model_, processor_->normalizer_->Normalize(text),
               [&](int32_t id, std::string_view, size_t, size_t) { ids.push_back(id); });
#else
  Check(processor_->Encode(text, &ids));
#endif
  return ids;
}

std::vector<SentencepieceModel::Pieces> SentencepieceModel::EncodeBest(std::string_view text, int32_t count) const {
  CheckLength(text);
  sentencepiece::ImmutableNBestSentencePieceText result;
  Check(processor_->NBestEncode(text, count, result.mutable_proto()));
  std::vector<Pieces> best;
  for (const auto& one : result.nbests()) best.push_back(PiecesOf(one));
  return best;
}

std::string SentencepieceModel::Decode(const std::vector<std::string_view>& pieces) const {
  std::string text;
  Check(processor_->Decode(pieces, &text));
  return text;
}

}  // namespace runnel
