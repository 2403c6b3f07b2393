#include <gif_lib.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/error.h"
#include "ops/image/codecs.h"

namespace runnel::image {
namespace {

struct Frame {
  int64_t top, left, height, width;
  int transparent;
  std::vector<GifColorType> palette;
  std::vector<GifPixelType> indices;
};

[[noreturn]] void FailWith(int error) {
  const char* message = GifErrorString(error);
  Reject("cannot read the GIF file: {}", message != nullptr ? message : "it is damaged");
}

// Reads a frame at a time, so that the limit on pixels holds before memory is spent.
class Reader {
 public:
  explicit Reader(std::string_view file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, ReadBytes, &error));
    if (gif_ == nullptr) FailWith(error);
  }

  // Goes to the start of the next frame; false if there is none.
  bool Next() {
    control_.TransparentColor = NO_TRANSPARENT_COLOR;
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    // Some writers leave out the trailer.
    while (!rest_.empty()) {
      Check(DGifGetRecordType(gif_.get(), &record));
      if (record != EXTENSION_RECORD_TYPE) break;
      int code = 0;
      GifByteType* block = nullptr;
      Check(DGifGetExtension(gif_.get(), &code, &block));
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) DGifExtensionToGCB(block[0], block + 1, &control_);
      while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
    }
    if (record == IMAGE_DESC_RECORD_TYPE) Check(DGifGetImageDesc(gif_.get()));
    return record == IMAGE_DESC_RECORD_TYPE;
  }
  const GifImageDesc& place() const { return gif_->Image; }
  const GifFileType& screen() const { return *gif_; }

  Frame ReadFrame() {
    const GifImageDesc& image = place();
    const ColorMapObject* colors = image.ColorMap != nullptr ? image.ColorMap : gif_->SColorMap;
    Require(colors != nullptr, "a frame of the GIF file has no palette");
    Frame frame{image.Top,
                image.Left,
                image.Height,
                image.Width,
                control_.TransparentColor,
                {colors->Colors, colors->Colors + colors->ColorCount},
                {}};
    frame.indices.resize(frame.height * frame.width);
    const auto read_rows = [&](int64_t first, int64_t step) {
      for (int64_t y = first; y < frame.height; y += step) {
        Check(DGifGetLine(gif_.get(), frame.indices.data() + y * frame.width, image.Width));
      }
    };
    read_rows(0, image.Interlace ? 8 : 1);
    for (int64_t first = 4; image.Interlace && first > 0; first /= 2) read_rows(first, 2 * first);
    return frame;
  }

  void SkipFrame() {
    int code_size = 0;
    GifByteType* block = nullptr;
    Check(DGifGetCode(gif_.get(), &code_size, &block));
    while (block != nullptr) Check(DGifGetCodeNext(gif_.get(), &block));
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int ReadBytes(GifFileType* gif, GifByteType* to, int count) {
    std::string_view& rest = static_cast<Reader*>(gif->UserData)->rest_;
    const size_t copied = rest.copy(reinterpret_cast<char*>(to), count);
    rest.remove_prefix(copied);
    return static_cast<int>(copied);
  }
  void Check(int result) const {
    if (result != GIF_OK) FailWith(gif_->Error);
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Close> gif_;
  GraphicsControlBlock control_{};
};

void Draw(const Frame& frame, int64_t height, int64_t width, int channels, uint8_t* canvas) {
  for (int64_t y = 0; y < std::min(frame.height, height - frame.top); ++y) {
    for (int64_t x = 0; x < std::min(frame.width, width - frame.left); ++x) {
      const int index = frame.indices[y * frame.width + x];
      if (index == frame.transparent) continue;
      Require(index < std::ssize(frame.palette), "the GIF file uses colour {} of {}", index, frame.palette.size());
      uint8_t* pixel = canvas + channels * ((frame.top + y) * width + frame.left + x);
      pixel[0] = frame.palette[index].Red;
      pixel[1] = frame.palette[index].Green;
      pixel[2] = frame.palette[index].Blue;
      if (channels == 4) pixel[3] = 255;
    }
  }
}

}  // namespace

Tensor DecodeGif(std::string_view file, bool first_frame_only) {
  Reader reader(file);
  std::vector<Frame> frames;
  // As in TensorFlow, the canvas has the size of the largest frame, even of one that is left out.
  int64_t height = 0, width = 0;
  for (int64_t count = 1; reader.Next(); ++count) {
    CheckPixelCount(reader.place().Height, reader.place().Width);
    height = std::max<int64_t>(height, reader.place().Height);
    width = std::max<int64_t>(width, reader.place().Width);
    CheckPixelCount(height, width, first_frame_only ? 1 : count);
    count > 1 && first_frame_only ? reader.SkipFrame() : frames.push_back(reader.ReadFrame());
  }
  Require(!frames.empty(), "the GIF file has no frames");
  Tensor pixels(DT_UINT8, {std::ssize(frames), height, width, 3});
  const int64_t size = 3 * height * width;
  std::fill_n(pixels.base<uint8_t>(), size, 0);
  for (size_t i = 0; i < frames.size(); ++i) {
    uint8_t* canvas = pixels.base<uint8_t>() + i * size;
    if (i > 0) std::copy_n(canvas - size, size, canvas);
    Draw(frames[i], height, width, 3, canvas);
  }
  return pixels;
}

Picture ReadGifPicture(std::string_view file) {
  Reader reader(file);
  Require(reader.Next(), "the GIF file has no frames");
  const GifImageDesc& place = reader.place();
  CheckPixelCount(place.Height, place.Width);
  const int64_t height = std::max(reader.screen().SHeight, place.Top + place.Height);
  const int64_t width = std::max(reader.screen().SWidth, place.Left + place.Width);
  CheckPixelCount(height, width);
  Tensor pixels(DT_UINT8, {height, width, 4});
  std::fill_n(pixels.base<uint8_t>(), pixels.NumElements(), 0);
  Draw(reader.ReadFrame(), height, width, 4, pixels.base<uint8_t>());
  return {pixels};
}

}  // namespace runnel::image
