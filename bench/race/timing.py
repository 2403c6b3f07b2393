"""What the timers of the peers share. Each takes the arguments of timer.c and prints what it does."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TF_FLOAT = 1


@dataclass
class Feed:
    data: bytes
    is_float: bool
    shape: list[int]


class Timer:
    """Its clock starts when it is made."""

    def __init__(self) -> None:
        self.library, self.folder, self.threads = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
        self.seconds = float(sys.argv[4])
        lines = [line.split() for line in (self.folder / "bench.txt").read_text().splitlines()]
        self.feeds = [
            Feed((self.folder / line[2]).read_bytes(), int(line[3]) == TF_FLOAT, list(map(int, line[5:])))
            for line in lines
            if line[0] == "feed"
        ]
        self.start = time.perf_counter()

    def report(self, run: Callable[[], object]) -> None:
        run()
        first = time.perf_counter()
        times: list[float] = []
        while len(times) < 8 or time.perf_counter() < first + self.seconds:
            before = time.perf_counter()
            run()
            times.append(time.perf_counter() - before)
        peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
        figures = {
            "warm_ms": statistics.median(times[len(times) // 4 :]) * 1e3,
            "first_ms": (first - self.start) * 1e3,
            "peak_mb": int(peak.split()[1]) / 1024,
        }
        print(json.dumps(figures))
