"""A bar chart of step times, as SVG."""

from collections.abc import Mapping
from html import escape

WIDTH, ROW, BAR = 600, 26, 16
LABEL_WIDTH, VALUE_WIDTH, TITLE_HEIGHT = 130, 110, 32
# There is no background, so these are middle tones that show on white and on black.
TEXT, OURS, THEIRS = "#777f89", "#2f81f7", "#9aa3ad"


def bar_chart(title: str, seconds: Mapping[str, float], ours: str) -> str:
    """The fastest comes first. Each bar also gives its ratio to that of `ours`."""
    height = TITLE_HEIGHT + ROW * len(seconds)
    pixels_per_second = (WIDTH - LABEL_WIDTH - VALUE_WIDTH) / max(seconds.values())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{TEXT}">',
        f"<title>{escape(title)}</title>",
        f'<text x="{LABEL_WIDTH}" y="18" font-weight="bold">{escape(title)}</text>',
    ]
    for row, name in enumerate(sorted(seconds, key=seconds.__getitem__)):
        top, length = TITLE_HEIGHT + ROW * row, seconds[name] * pixels_per_second
        baseline = top + BAR - 3
        value = f"{seconds[name]:.2f} s"
        if name != ours:
            value += f" ({seconds[name] / seconds[ours]:.1f}&#215;)"
        lines += [
            f'<text x="{LABEL_WIDTH - 8}" y="{baseline}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1f}" height="{BAR}" rx="2" '
            f'fill="{OURS if name == ours else THEIRS}"/>',
            f'<text x="{LABEL_WIDTH + length + 8:.1f}" y="{baseline}">{value}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
