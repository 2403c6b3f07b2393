"""Times Runnel beside its peers, in alternating fresh processes, and prints the tables of docs/benchmarks.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from chart import bar_chart

HERE = Path(__file__).resolve().parent
FIGURES = {"warm_ms": "Warm run, ms", "first_ms": "First result, ms", "peak_mb": "Peak memory, MB"}
PEERS = ("TensorFlow", "OpenVINO", "ONNX Runtime")
Figures = dict[str, float]
Results = dict[str, dict[str, Figures]]  # By model and library.


@dataclass
class Entrant:
    name: str
    command: list[str | Path]
    needs: str = "saved_model.pb"
    environment: dict[str, str] = field(default_factory=dict)


def entrants(peers: Path, build: Path) -> list[Entrant]:
    timer, tensorflow = build / "bench/timer", peers / "tf/lib/libtensorflow.so.2"
    return [
        Entrant("Runnel", [timer, build / "lib/libtensorflow.so.2"]),
        Entrant("TensorFlow", [timer, tensorflow], environment={"TF_ENABLE_ONEDNN_OPTS": "0"}),
        Entrant("TensorFlow", [timer, tensorflow], environment={"TF_ENABLE_ONEDNN_OPTS": "1"}),
        Entrant(
            "OpenVINO", [sys.executable, "-B", HERE / "openvino_timer.py", max(peers.glob("ov/lib/libopenvino_c.so.*"))]
        ),
        Entrant("ONNX Runtime", [peers / "ort/bin/python", "-B", HERE / "onnxruntime_timer.py", "-"], "model.onnx"),
    ]


def measure(entrant: Entrant, model: Path, threads: int, seconds: float) -> Figures:
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"} | entrant.environment
    command = [*entrant.command, model, str(threads), str(seconds)]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures


def lead(results: dict[str, Figures], figure: str, rivals: tuple[str, ...]) -> float:
    return min(results[peer][figure] for peer in rivals if peer in results) / results["Runnel"][figure]


def print_table(results: Results, figure: str) -> None:
    libraries = ("Runnel", *PEERS)
    print(f"\n| {FIGURES[figure]} | {' | '.join(libraries)} | TensorFlow / Runnel | Best peer / Runnel |")
    print("| --- |" + " ---: |" * (len(libraries) + 2))
    for model, row in results.items():
        cells = [f"{row[library][figure]:.4g}" if library in row else "-" for library in libraries]
        print(
            f"| {model} | {' | '.join(cells)} | {lead(row, figure, PEERS[:1]):.2f} | {lead(row, figure, PEERS):.2f} |"
        )
    means = [
        statistics.geometric_mean(lead(row, figure, rivals) for row in results.values())
        for rivals in (PEERS[:1], PEERS)
    ]
    print(f"| Geometric mean |{' |' * len(libraries)} **{means[0]:.2f}** | **{means[1]:.2f}** |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder of the peers and the models")
    parser.add_argument("build", type=Path, help="Runnel's build folder, which gets race.svg")
    parser.add_argument("--models", nargs="+", help="default: all")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1, help="of warm runs in each process")
    parser.add_argument("--rounds", type=int, default=3, help="processes for each figure, of which the best counts")
    args = parser.parse_args()

    results: Results = {}
    for name in args.models or sorted(path.parent.name for path in args.peers.glob("models/*/bench.txt")):
        print(f"Timing {name}", file=sys.stderr)
        model = args.peers / "models" / name
        best = results[name] = {}
        for entrant in entrants(args.peers, args.build) * args.rounds:
            if (model / entrant.needs).exists():
                figures = measure(entrant, model, args.threads, args.seconds)
                best[entrant.name] = {f: min(figures[f], best.get(entrant.name, figures)[f]) for f in FIGURES}
    for figure in FIGURES:
        print_table(results, figure)
    speeds = {
        model: {library: row["TensorFlow"]["warm_ms"] / figures["warm_ms"] for library, figures in row.items()}
        for model, row in results.items()
    }
    title = f"Speed of a warm run as a multiple of TensorFlow's (fp32, {args.threads} threads)"
    (args.build / "race.svg").write_text(bar_chart(title, speeds))


if __name__ == "__main__":
    main()
