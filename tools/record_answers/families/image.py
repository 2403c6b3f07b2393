"""Codecs, colours, resampling and boxes."""

import itertools
import struct
from typing import Any

import numpy as np
import tensorflow as tf

from ..cases import Cases, fails
from ..graph import each, op
from ..values import INF, NAN, Array, counting, empty, f32, ints, reals, ties

# Two frames of 2x2 pixels from a palette of two colours.
GIF = (
    b"GIF89a\2\0\2\0\x80\0\0\xf0\x10\0\0\x20\xe0"
    b",\0\0\0\0\2\0\2\0\0\2\3\x44\x02\x05\0"
    b",\0\0\0\0\2\0\2\0\0\2\3\x0c\x10\x05\0;"
)
# 1x2 pixels of three bytes and one of padding.
BMP = b"BM" + struct.pack("<IIIIiiHH24x", 62, 0, 54, 40, 1, 2, 1, 24) + b"\1\2\3\0\4\5\6\0"
CORNERS: tuple[dict[str, bool], ...] = ({}, {"align_corners": True}, {"half_pixel_centers": True})


def pixels(*shape: int) -> Array:
    return ints(*shape, low=0, high=255, dtype="uint8")


def written(encode: Any, image: Array, **attrs: Any) -> Any:
    """A file from TensorFlow's encoder, so that the decoders are tested alone."""
    return encode(image, **attrs).numpy()


def codecs() -> Cases:
    yield [op.DecodeGif(GIF), op.DecodeImage(GIF), op.DecodeImage(GIF, expand_animations=False)]
    yield [op.DecodeBmp(BMP), op.DecodeBmp(BMP, channels=4), op.DecodeImage(BMP, dtype="float")]
    for channels in (1, 3, 4):
        png = written(tf.io.encode_png, pixels(2, 2, channels))
        yield [op.DecodePng(png, channels=wanted) for wanted in (0, 1, 3, 4)] + [op.DecodeImage(png, dtype="uint16")]
    # Compressed bytes depend on the release of the library, so the encoders are judged by the pixels that come back.
    yield op.DecodePng(op.EncodePng(pixels(2, 3, 2), compression=9))
    yield op.DecodePng(op.EncodePng(ints(2, 1, 3, low=0, high=65535, dtype="uint16")), dtype="uint16")
    jpeg = written(tf.io.encode_jpeg, pixels(4, 6, 3), optimize_size=True)
    yield [
        op.DecodeJpeg(jpeg),
        op.DecodeJpeg(jpeg, channels=1, ratio=2),
        op.DecodeImage(jpeg),
        op.ExtractJpegShape(jpeg),
    ]
    yield op.DecodeJpeg(jpeg, dct_method="INTEGER_ACCURATE", fancy_upscaling=False)
    yield op.DecodeAndCropJpeg(jpeg, [1, 2, 2, 3])
    yield op.DecodeJpeg(op.EncodeJpeg(pixels(3, 4, 3), quality=60, chroma_downsampling=False, progressive=True))
    yield op.DecodeJpeg(op.EncodeJpeg(pixels(3, 4, 1), format="grayscale"))
    yield op.DecodeJpeg(op.EncodeJpegVariableQuality(pixels(3, 4, 3), 40))
    yield fails(op.DecodeImage("no picture"))


def colours() -> Cases:
    x = f32([[[[0.9, 0.2, 0.4], [0.1, 0.8, 0.3], [0.3, 0.2, 0.7]], [[0.5, 0.5, 0.5], [0, 0, 0], [1, 1, 0.25]]]])
    yield [op.RGBToHSV(x), op.HSVToRGB(x)]
    yield [op.AdjustHue(x, delta) for delta in (0.3, -0.45)]
    yield [op.AdjustSaturation(x, scale) for scale in (0.4, 3.0)]
    yield [op.AdjustContrastv2(x, 1.7), op.AdjustContrast(pixels(1, 2, 2, 2), 2.5, 10.0, 200.0)]


def resizing() -> Cases:
    for attrs in CORNERS:
        x, grad = reals(1, 3, 4, 1), reals(1, 5, 3, 1)
        for kind in ("Bilinear", "Bicubic"):
            yield [op[f"Resize{kind}"](x, [5, 3], **attrs), op[f"Resize{kind}Grad"](grad, x, **attrs)]
        yield [op.ResizeNearestNeighbor(x, [5, 3], **attrs), op.ResizeNearestNeighborGrad(grad, [3, 4], **attrs)]
    yield op.ResizeBilinear(pixels(2, 2, 1, 3), [3, 1], half_pixel_centers=True)
    yield [op.ResizeArea(reals(1, 3, 5, 1), [4, 2], **attrs) for attrs in CORNERS[:2]]
    for kernel in ("lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
        x, move = reals(1, 3, 5, 1), ([1.4, 0.6], [0.3, -0.2])
        yield [
            op.ScaleAndTranslate(x, [4, 2], *move, kernel_type=kernel),
            op.ScaleAndTranslateGrad(reals(1, 4, 2, 1), x, *move, kernel_type=kernel),
        ]
    yield op.ScaleAndTranslate(reals(1, 3, 5, 1), [4, 2], [1.4, 0.6], [0.0, 0.0], antialias=False)


def sampling() -> Cases:
    boxes = ([[0.1, 0.2, 0.8, 0.9], [0.9, -0.3, 0.2, 0.6]], [1, 0])
    for method in ("bilinear", "nearest"):
        x, grad = reals(2, 3, 4, 1), reals(2, 2, 3, 1)
        yield [op.CropAndResize(x, *boxes, size, method=method, extrapolation_value=-7.0) for size in ([2, 3], [1, 1])]
        yield op.CropAndResizeGradImage(grad, *boxes, list(x.shape), T="float", method=method)
    yield op.CropAndResizeGradBoxes(grad, x, *boxes)
    x, transform = counting(1, 3, 4, 1, dtype="float32"), [[1.3, 0.4, -1.6, -0.3, 1.2, 0.7, 0.02, 0.05]]
    for interpolation in ("NEAREST", "BILINEAR"):
        yield op.ImageProjectiveTransformV2(x, transform, [3, 5], interpolation=interpolation)
        for fill in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
            yield op.ImageProjectiveTransformV3(x, transform, [3, 5], -7.0, interpolation=interpolation, fill_mode=fill)
    x = counting(1, 5, 6, 1, dtype="float32")
    for f in each("ExtractGlimpse ExtractGlimpseV2"):
        zeros = {"uniform_noise": False, "noise": "zero"}
        flags = itertools.product((False, True), repeat=2)
        yield [f(x, [2, 3], [[0.3, 1.0]], centered=centered, normalized=scaled, **zeros) for centered, scaled in flags]


def windows() -> Cases:
    for padding, size in (("SAME", (2, 4)), ("VALID", (1, 2))):
        window = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": padding}
        x, w, grad = ties(1, 3, 4, 2), ties(2, 2, 2), reals(1, *size, 2)
        yield [
            op.Dilation2D(x, w, **window),
            *(f(x, w, grad, **window) for f in each("Dilation2DBackpropInput Dilation2DBackpropFilter")),
        ]
    for mode in ("REFLECT", "SYMMETRIC"):
        x, pads, w = reals(1, 3, 3, 1), [[0, 0], [1, 0], [2, 1], [0, 0]], reals(2, 2, 1, 2)
        window = {"mode": mode, "strides": [1, 2, 2, 1], "padding": "VALID"}
        yield op.FusedPadConv2D(x, pads, w, **window)
        yield op.FusedResizeAndPadConv2D(x, [5, 4], pads, w, resize_align_corners=mode == "REFLECT", **window)


def detection() -> Cases:
    # One box has its corners swapped, one has no area, and two overlap by exactly a half.
    boxes = f32([[0, 0, 1, 1], [0, 0.125, 1, 1.125], [1, 3, 0, 2], [0, 2, 1, 2.5], [0, 5, 0, 5], [0, 0.5, 1, 1.5]])
    scores = f32([0.7, 0.9, 0.6, 0.6, 0.2, -0.3])
    yield [op.NonMaxSuppression(boxes, scores, 9, iou_threshold=0.3), op.NonMaxSuppressionV2(boxes, scores, 4, 0.5)]
    yield [
        op.NonMaxSuppressionV3(boxes, scores, 9, 0.4, 0.2),
        op.NonMaxSuppressionV3(empty(0, 4), empty(), 3, 0.5, 0.0),
    ]
    yield op.NonMaxSuppressionV3(boxes, [NAN, 0.5, INF, 0.1, -INF, 0.5], 9, 0.4, -INF)
    for pad in (False, True):
        yield op.NonMaxSuppressionV4(boxes, scores, 5, 0.4, 0.0, pad_to_max_output_size=pad)
        yield [
            op.NonMaxSuppressionV5(boxes, scores, 6, 0.6, 0.1, sigma, pad_to_max_output_size=pad)
            for sigma in (0.0, 0.5)
        ]
        classes = reals(1, 6, 2, low=0, high=1)
        yield op.CombinedNonMaxSuppression(
            boxes[None, :, None], classes, 2, 5, 0.4, 0.1, pad_per_class=pad, clip_boxes=pad
        )
    yield op.NonMaxSuppressionWithOverlaps(reals(6, 6, low=0, high=1), scores, 5, 0.6, 0.0)
    canvas, frames = np.zeros((1, 4, 5, 1), "float32"), [[[0.0, 0.1, 0.7, 0.8], [0.4, 0.5, 1.5, 1.0]]]
    yield op.DrawBoundingBoxes(np.repeat(canvas, 3, axis=3), frames)
    yield op.DrawBoundingBoxesV2(canvas, frames, [[3.0], [5.0]])


def cases() -> Cases:
    for group in (codecs, colours, resizing, sampling, windows, detection):
        yield from group()
