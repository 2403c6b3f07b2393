#ifndef RUNNEL_PICTURE_H_
#define RUNNEL_PICTURE_H_

// Image files as a viewer shows them. The Decode* ops give what TensorFlow's give, which may be something else: they
// ignore a photo's orientation, a BMP's palette and a GIF's transparency.

#include <string_view>

#include "runnel/status_or.h"
#include "runnel/tensor.h"

namespace runnel {

// From a JPEG, PNG, GIF (its first frame) or BMP file, turned upright. The result is uint8 [height, width, 4] of red,
// green, blue and alpha or, with `grey`, [height, width, 2] of brightness and alpha. Alpha is not multiplied in.
RUNNEL_API StatusOr<Tensor> DecodePicture(std::string_view file, bool grey);

}  // namespace runnel

#endif  // RUNNEL_PICTURE_H_
