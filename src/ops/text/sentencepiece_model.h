#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/objects.h"

namespace sentencepiece {
class SentencePieceProcessor;
}  // namespace sentencepiece

namespace runnel {

// A model in SentencePiece's library. Immutable, and so safe from many threads. Its errors are INVALID_ARGUMENT.
class SentencepieceModel final : public Resource {
 public:
  struct Piece {
    std::string text;
    int32_t id = 0;
    // The bytes of the input that it stands for.
    uint32_t start = 0;
    uint32_t end = 0;
  };
  using Pieces = std::vector<Piece>;

  explicit SentencepieceModel(std::string_view serialized);
  ~SentencepieceModel() override;

  int32_t size() const;
  int32_t IdOf(std::string_view piece) const;
  const std::string& PieceOf(int32_t id) const;
  // The marks of a sentence's start and end. A model may lack them.
  Piece StartMark() const;
  Piece EndMark() const;

  // The best segmentation, or one drawn from the `choices` best if that is neither 0 nor 1; from all if it is negative.
  Pieces Encode(std::string_view text, int32_t choices, float alpha) const;
  // The ids of the best segmentation.
  std::vector<int32_t> EncodeIds(std::string_view text) const;
  std::vector<Pieces> EncodeBest(std::string_view text, int32_t count) const;
  std::string Decode(const std::vector<std::string_view>& pieces) const;

 private:
  std::unique_ptr<sentencepiece::SentencePieceProcessor> processor_;
};

}  // namespace runnel
