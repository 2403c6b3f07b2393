"""Fourier transforms and audio."""

from ..cases import EXACT, Cases, Tolerance, within
from ..graph import like, op
from ..values import complexes, positive, reals

# The terms of these sums add up to about 4.
TOLERANCE = Tolerance(16, 4)


def transforms() -> Cases:
    for suffix, shape, lengths in (("", (2, 5), [6]), ("2D", (3, 4), [2, 5]), ("3D", (2, 2, 3), [2, 3, 2])):
        rank = len(lengths)
        axes = list(range(-rank, 0))
        for name in ("FFT", "IFFT"):
            x = complexes(*shape)
            result = op[name + suffix](x)
            yield [result, like(op[f"Batch{name}{suffix}"](x), result)]
            yield like(op[f"{name}ND"](x, list(shape[-rank:]), axes), result)
        x = reals(*shape[:-rank], *(length + 1 for length in lengths))
        result = op[f"RFFT{suffix}"](x, lengths)
        yield [result, like(op.RFFTND(x, lengths, axes), result)]
        x = complexes(*shape[:-rank], *lengths[:-1], lengths[-1] // 2 + 1)
        result = op[f"IRFFT{suffix}"](x, lengths)
        yield [result, like(op.IRFFTND(x, lengths, axes), result)]
    yield [op.FFT(complexes(7, dtype="complex128")), op.RFFT(reals(4, dtype="float64"), [4], Tcomplex="complex128")]


def cases() -> Cases:
    yield from transforms()
    for squared in (False, True):
        yield op.AudioSpectrogram(reals(11, 2, low=-1, high=1), window_size=6, stride=4, magnitude_squared=squared)
    bands = {"lower_frequency_limit": 100.0, "upper_frequency_limit": 3500.0, "filterbank_channel_count": 5}
    yield op.Mfcc(positive(1, 2, 17), 8000, **bands, dct_coefficient_count=4)
    file = op.EncodeWav([[0.0, 1.0], [-1.0, 0.3], [2.0, -0.00002]], 22050)
    yield within(EXACT, [file, op.DecodeWav(file), op.DecodeWav(file, desired_channels=3, desired_samples=4)])
    yield within(EXACT, op.DecodeWav(file, desired_channels=1, desired_samples=2))
