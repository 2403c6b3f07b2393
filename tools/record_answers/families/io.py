"""Files and checkpoints. Each case has an empty working folder."""

from ..cases import EXACT, Cases, fails, steps
from ..graph import op
from ..values import counting, reals

TOLERANCE = EXACT


def cases() -> Cases:
    write = op.WriteFile("folder/a b.bin", b"\0\xff\r\n")
    yield steps(write, op.ReadFile("folder/a b.bin"), fails(op.ReadFile("missing")))
    files = [op.WriteFile(f"d/{name}", "") for name in ("b.txt", "a.txt", "a.bin")]
    yield steps(files, [op.MatchingFiles(pattern) for pattern in ("d/*.txt", ["d/b*", "d/a.?i[m-o]"], "d/none*")])
    yield [op.ShardedFilename("base", 3, 12), op.ShardedFilespec("base", 12)]

    names, tensors = ["w", "s"], [counting(3, 2, dtype="float32"), ["a", ""]]
    back = op.RestoreV2("./c", ["s", "w", "w"], ["", "", "3 2 1,2:-"], dtypes=["string", "float", "float"])
    missing = op.RestoreV2("./c", ["x"], [""], dtypes=["float"])
    yield steps(op.SaveV2("./c", names, ["", ""], tensors), back, fails(missing))
    shards = [op.SaveV2(f"./part{i}", ["w"], [f"2 2 {i},1:-"], [reals(1, 2)]) for i in range(2)]
    merge = op.MergeV2Checkpoints(["./part0", "./part1"], "./all", delete_old_dirs=False)
    yield steps(*shards, merge, op.RestoreV2("./all", ["w"], [""], dtypes=["float"]))
    part = op.RestoreSlice("./c", "w", "3 2 1,2:1,1", dt="float")
    yield steps(op.Save("./c", names, tensors), [op.Restore("./c", "s", dt="string"), part])
    halves = op.SaveSlices("./c", ["w", "w"], ["3 2 -:1,1", "3 2 -:0,1"], [reals(3, 1), reals(3, 1)])
    yield steps(halves, [op.Restore("./c", "w", dt="float"), part])
