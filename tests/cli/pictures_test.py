"""The command reads an image as a viewer shows it."""

# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs

import base64
import struct
import zlib

import text_models as models
from command import FAILURE, MISUSE, CommandTest
from text_models import FLOAT

RED, BLUE, WHITE, BLACK = [255, 0, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0]
STORED = [[10, 50, 90], [130, 170, 210]]
UPRIGHT = {
    1: STORED,
    2: [[90, 50, 10], [210, 170, 130]],
    3: [[210, 170, 130], [90, 50, 10]],
    4: [[130, 170, 210], [10, 50, 90]],
    5: [[10, 130], [50, 170], [90, 210]],
    6: [[130, 10], [170, 50], [210, 90]],
    7: [[210, 90], [170, 50], [130, 10]],
    8: [[90, 210], [50, 170], [10, 130]],
    9: STORED,
}


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, bits, color_type, rows, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, len(rows), bits, color_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + bytes(row) for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND", b"")


def bmp(bits, row, palette=b"", masks=()):
    """Two pixels."""
    extra = struct.pack(f"<{len(masks)}I", *masks)
    size = 56 if len(masks) == 4 else 40
    header = struct.pack("<IiiHH6I", size, 2, 1, 1, bits, 3 if masks else 0, 0, 0, 0, 0, 0) + extra + palette
    return b"BM" + struct.pack("<III", 0, 0, 14 + len(header)) + header + bytes(row).ljust(8, b"\0")


def exif(order, orientation):
    """The orientation follows another entry."""
    entries = struct.pack(order + "HHIIHHIHH", 0x100, 4, 1, 3, 0x112, 3, 1, orientation, 0)
    return (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2) + entries + bytes(4)


def segment(data):
    return b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data


class Pictures(CommandTest):
    def pixels(self, contents, channels, *options):
        graph = self.write("g.pbtxt", models.identity(FLOAT, 1, -1, -1, channels))
        [rows] = self.values(graph, "-i", self.write("picture", contents), *options)["y"]
        return [[pixel[0] if channels == 1 else pixel for pixel in row] for row in rows]

    def test_png_is_turned_upright(self):
        for orientation, upright in UPRIGHT.items():
            for order, place in (("<", "before"), (">", "after")):
                contents = png(3, 8, 0, STORED, **{place: chunk(b"eXIf", exif(order, orientation))})
                self.assertEqual(self.pixels(contents, 1), upright, orientation)

    def test_jpeg_is_turned_upright(self):
        # A flat block of 8 by 8 pixels survives compression.
        blocks = [[value for value in row for _ in range(8)] for row in STORED for _ in range(8)]
        graph = models.node("x", "Placeholder", dtype="type: DT_UINT8", shape=models.shape(-1, -1, 1))
        graph = self.write("encode.pbtxt", graph + models.node("y", "EncodeJpeg", "x", quality="i: 100"))
        jpeg = base64.b64decode(self.values(graph, "-i", str(blocks))["y"]["b64"])
        for orientation, upright in UPRIGHT.items():
            for order in "<>":
                segments = segment(b"other data") + segment(b"Exif\0\0" + exif(order, orientation))
                pixels = self.pixels(jpeg[:2] + segments + jpeg[2:], 1)
                self.assertEqual([row[::8] for row in pixels[::8]], upright, orientation)
        damaged = jpeg[:2] + segment(b"Exif\0\0" + exif("<", 6)[:15]) + jpeg[2:]
        self.assertEqual(self.pixels(damaged, 1), blocks)

    def test_what_is_clear_becomes_white(self):
        palette = chunk(b"PLTE", bytes(BLACK + BLACK))
        for name, contents in {
            "RGBA": png(2, 8, 6, [[0, 0, 0, 255, 0, 0, 0, 0]]),
            "16 bits": png(2, 16, 6, [[0] * 6 + [255] * 2 + [0] * 8]),
            "grey and alpha": png(2, 8, 4, [[0, 255, 0, 0]]),
            "palette": png(2, 1, 3, [[0b01000000]], palette + chunk(b"tRNS", b"\xff\0")),
            "grey key": png(2, 2, 0, [[0b00010000]], chunk(b"tRNS", b"\0\1")),
            "colour key": png(2, 8, 2, [[0, 0, 0, 1, 2, 3]], chunk(b"tRNS", b"\0\1\0\2\0\3")),
            "GIF": b"GIF89a\2\0\1\0\x80\0\0" + bytes(6) + b"!\xf9\4\1\0\0\1\0,\0\0\0\0\2\0\1\0\0\2\2\x44\x0a\0;",
            "small GIF frame": b"GIF89a\2\0\1\0\x80\0\0" + bytes(6) + b",\0\0\0\0\1\0\1\0\0\2\2\x44\1\0;",
            "BMP": bmp(32, [0, 0, 0, 255, 0, 0, 0, 0]),
            "BMP with masks": bmp(32, [255] + [0] * 7, masks=(0xFF000000, 0xFF0000, 0xFF00, 0xFF)),
        }.items():
            self.assertEqual(self.pixels(contents, 3), [[BLACK, WHITE]], name)
            self.assertEqual(self.pixels(contents, 1), [[0, 255]], name)
            self.assertEqual([pixel[3] for pixel in self.pixels(contents, 4)[0]], [255, 0], name)

    def test_background_is_named_and_can_be_chosen(self):
        contents = png(2, 8, 6, [[200, 0, 0, 51, 1, 2, 3, 0]])
        self.assertEqual(self.pixels(contents, 3, "--background", "black"), [[[40, 0, 0], BLACK]])
        self.assertEqual(self.pixels(contents, 3, "--background", "#0000FF"), [[[40, 0, 204], BLUE]])
        self.assertEqual(self.pixels(contents, 3, "--background", "none"), [[[200, 0, 0], [1, 2, 3]]])
        self.assertIn("--background", self.runnel("run", "g.pbtxt", "-i", "picture").stderr)
        self.refuses(MISUSE, "not 'pink'", "run", "g.pbtxt", "-i", "picture", "--background", "pink")

    def test_opaque_colours_in_any_encoding(self):
        palette = b"\0\0\xff\0\xff\0\0\0"
        for name, contents in {
            "PNG of 1 bit": png(2, 1, 3, [[0b01000000]], chunk(b"PLTE", bytes(RED + BLUE))),
            "GIF": b"GIF89a\2\0\1\0\x80\0\0" + bytes(RED + BLUE) + b",\0\0\0\0\2\0\1\0\0\2\2\x44\x0a\0;",
            "1 bit": bmp(1, [0b01000000], palette),
            "4 bits": bmp(4, [0x01], palette),
            "8 bits": bmp(8, [0, 1], palette),
            "16 bits": bmp(16, [0, 0x7C, 0x1F, 0]),
            "16 bits with masks": bmp(16, [0, 0xF8, 0x1F, 0], masks=(0xF800, 0x7E0, 0x1F)),
            "24 bits": bmp(24, [0, 0, 255, 255, 0, 0]),
            "unused fourth byte": bmp(32, [0, 0, 255, 0, 255, 0, 0, 0]),
        }.items():
            self.assertEqual(self.pixels(contents, 4), [[[*RED, 255], [*BLUE, 255]]], name)
            self.assertEqual(self.pixels(contents, 1), [[76, 29]], name)

    def test_other_formats_are_refused_as_such(self):
        graph = self.write("g.pbtxt", models.identity(FLOAT, 1, -1, -1, 3))
        for contents in (b"\0\0\0\x18ftypheic" + bytes(64), b"\xff\xfe\x90\x00" * 9, b"II*\0\x08\0\0\0"):
            self.refuses(FAILURE, "nor a PNG, JPEG, GIF or BMP", "run", graph, "-i", self.write("p.jpg", contents))
