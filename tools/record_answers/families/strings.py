"""Text, its encodings and its hashes."""

from ..cases import EXACT, Cases, fails, steps
from ..graph import each, op
from ..values import EDGES, counting, i64

TOLERANCE = EXACT

TEXTS = [" Ab c\t", "", "ÄßΣ 日本", "a,,b,"]
BROKEN = [b"a\xffb\x01", "é😀".encode(), b"", b"\xe6\x97"]


def numbers() -> Cases:
    x = [1.5, -0.000123456, 123456789.0]
    yield [op.AsString(y) for y in (x, EDGES, [True, False], i64([-(2**40)]), [1 - 2j])]
    yield [
        op.AsString(x, precision=2, scientific=True),
        op.AsString(x, shortest=True),
        op.AsString([-7, 42], width=4, fill="0"),
    ]
    yield op.StringToNumber(["1.5", " -2e3 ", "inf", "-0", "nan", "0x10", "1e50"])
    yield [op.StringToNumber(["-12", " 7", "+3"], out_type=dtype) for dtype in ("int32", "int64", "double")]
    yield steps(*(fails(op.StringToNumber(text, out_type="int32")) for text in ("", "1.5", "3000000000")))
    tensors = [counting(2, 5), ["a", 'q"'], 0.25]
    yield [
        op.StringFormat(tensors, template="%s and %s, %s"),
        op.StringFormat([EDGES], template="<{}>", placeholder="{}", summarize=-1),
    ]
    yield op.StringFormat([counting(3, 3)], summarize=1)
    yield op.Print([1, 2], ["unseen"], first_n=0)
    yield steps(
        op.PrintV2("one", output_stream="file://log"),
        op.PrintV2("two", output_stream="file://log", end="!"),
        op.ReadFile("log"),
    )


def pieces() -> Cases:
    grid = [["a", "b", "c"], ["", "é", "f"]]
    yield [
        op.StringJoin([TEXTS, "x", TEXTS], separator="--"),
        op.UnsortedSegmentJoin(grid[0], [2, 0, 2], 3, separator="+"),
    ]
    yield [
        op.ReduceJoin(grid, -1, separator=",", keep_dims=True),
        op.ReduceJoin(grid, [0, 1]),
        op.ReduceJoin(grid, [1, 0]),
    ]
    yield [op.StringSplit(TEXTS, ", "), op.StringSplit(TEXTS, ",", skip_empty=False), op.StringSplit(["aé"], "")]
    yield [
        op.StringSplitV2(TEXTS, ","),
        op.StringSplitV2(TEXTS, "", maxsplit=1),
        op.StringSplitV2(TEXTS, ",,", maxsplit=1),
    ]
    yield [op.StringStrip(TEXTS), op.StringLength(TEXTS), op.StringLength(TEXTS, unit="UTF8_CHAR")]
    yield [op.Substr(["hello", "é日本"], pos, 2, unit=unit) for pos in (1, -3) for unit in ("BYTE", "UTF8_CHAR")]
    yield steps(op.Substr(["hello", "ab"], [[0, 2], [4, 1]], [[9, 1], [-1, 0]]), fails(op.Substr("ab", 3, 1)))
    for width, preserve in ((-1, False), (0, True), (1, False)):
        pads = {"left_pad": "<", "right_pad": ">", "pad_width": width, "preserve_short_sequences": preserve}
        yield op.StringNGrams(list("abcd"), [0, 3, 3, 4], separator="_", ngram_widths=[2, 3], **pads)
    yield [op.RegexFullMatch(TEXTS, r"[a-z,]*"), op.StaticRegexFullMatch(TEXTS, pattern=r".{4}\p{Han}+|")]
    for everywhere in (False, True):
        yield op.RegexReplace(TEXTS, r"(\w)|,*", r"[\1]", replace_global=everywhere)
        yield op.StaticRegexReplace(TEXTS, pattern=r"[ ,]", rewrite=r"\0\0", replace_global=everywhere)


def encodings() -> Cases:
    for f in each("StringLower StringUpper"):
        yield [f(TEXTS), f(TEXTS, encoding="utf-8")]
    yield [op.EncodeBase64(BROKEN), op.EncodeBase64(BROKEN, pad=True), op.DecodeBase64(["-_8", "YQ==", "YWI", ""])]
    yield fails(op.DecodeBase64("a*b"))
    yield op.UnicodeDecode(BROKEN, input_encoding="UTF-8", replacement_char=63, replace_control_characters=True)
    yield [
        op.UnicodeDecodeWithOffsets(BROKEN, input_encoding="UTF-8", errors=errors) for errors in ("replace", "ignore")
    ]
    yield fails(op.UnicodeDecode(BROKEN, input_encoding="UTF-8", errors="strict"))
    for encoding in ("UTF-8", "UTF-16-BE", "UTF-32-BE"):
        yield op.UnicodeEncode([97, 0x1F600, 0xD800, 0x110000, 233], i64([0, 2, 2, 5]), output_encoding=encoding)
        yield op.UnicodeTranscode(BROKEN, input_encoding="UTF-8", output_encoding=encoding)
    yield op.UnicodeTranscode([b"\xe9\0=\xd8\0\xde"], input_encoding="UTF-16-LE", output_encoding="UTF-8")
    yield op.UnicodeScript([ord(letter) for letter in "a1Жπ日あאก"] + [0x301, -1, 0x110000])
    texts = [*TEXTS, "0123456789" * 2, "0123456789" * 7]
    yield [f(texts, num_buckets=1_000_003) for f in each("StringToHashBucket StringToHashBucketFast")]
    yield op.StringToHashBucketStrong(texts, num_buckets=1_000_003, key=[12, 345])
    yield [op.Fingerprint(x, "farmhash64") for x in (["a", ""], [["a", "b"]], counting(2, 3))]


def cases() -> Cases:
    for group in (numbers, pieces, encodings):
        yield from group()
