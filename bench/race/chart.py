"""Draws grouped bars as SVG."""

from xml.sax.saxutils import escape

COLORS = {"Runnel": "#1565c0", "OpenVINO": "#78909c", "ONNX Runtime": "#b0bec5", "TensorFlow": "#e0c9a6"}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 760, 130, 60, 66, 12, 14


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, library: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 1}" fill="{COLORS[library]}"/>'


def bar_chart(title: str, groups: dict[str, dict[str, float]]) -> str:
    scale = (WIDTH - LEFT - RIGHT) / max(value for group in groups.values() for value in group.values())
    parts = [text(12, 24, title, 'font-size="15" font-weight="bold"')]
    for place, library in enumerate(COLORS):
        parts += [bar(LEFT + place * 130, 38, BAR, library), text(LEFT + place * 130 + 18, 48, library)]
    y = TOP
    for name, group in groups.items():
        parts.append(text(LEFT - 10, y + len(group) * BAR / 2 + 4, name, 'font-size="13" text-anchor="end"'))
        for library in (library for library in COLORS if library in group):
            width = group[library] * scale
            parts += [bar(LEFT, y, width, library), text(LEFT + width + 5, y + BAR - 2, f"{group[library]:.1f}")]
            y += BAR
        y += GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" font-size="11">'
    )
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
