"""One self-contained web page: no script, and nothing to fetch."""

from __future__ import annotations

import base64
from html import escape
from pathlib import Path
from typing import Sequence

from snnref._files import atomic_write
from snnref.conformance.result import Result
from snnref.report.figure import failure_svg
from snnref.report.record import overall
from snnref.report.table import HEADINGS, node_rows, row

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #d9dee3; }
.pass { color: #17753a; } .fail { color: #c01c1c; } .inconclusive { color: #8a5a00; }
h2 { font-size: 1.15rem; margin-top: 2.2rem; overflow-wrap: anywhere; }
pre { background: #f4f6f8; padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere; }
img { max-width: 100%; }
"""


def write_page(path: Path, results: Sequence[Result]) -> None:
    verdict = overall(results)
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>snnref: {verdict}</title><style>{_STYLE}</style></head><body>",
        f'<h1>snnref: <span class="{verdict}">{verdict}</span></h1>',
        "<p>A pass means that every judged step is a legal rounding of the equations, given the",
        "backend's own previous step. <i>Unchecked</i> is the share of values whose bound was too",
        "wide to say much.</p>",
        '<div class="scroll"><table><tr>' + "".join(f"<th>{h}</th>" for h in HEADINGS) + "</tr>",
    ]
    for number, result in enumerate(results):
        cells = [escape(cell) for cell in row(result)]
        link = f' href="#result-{number}"' if result.details() else ""
        cells[3] = f'<a class="{result.verdict}"{link}><b>{cells[3]}</b></a>'
        lines.append("<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>")
    lines.append("</table></div>")
    for number, result in sorted(enumerate(results), key=lambda item: item[1].verdict == "pass"):
        if result.details():
            lines += _section(number, result)
    with atomic_write(path) as stream:
        stream.write("\n".join([*lines, "</body></html>\n"]).encode(errors="replace"))


def _section(number: int, result: Result) -> list[str]:
    heading = f'<span class="{result.verdict}">{result.verdict}</span>: {escape(result.title)}'
    details = escape("\n".join(result.details()))
    lines = [f'<h2 id="result-{number}">{heading}</h2>', f"<pre>{details}</pre>"]
    if result.nodes:
        lines.append('<div class="scroll"><table>')
        for place, cells in enumerate(node_rows(result)):
            tag, style = ("td", f' class="{cells[-1]}"') if place else ("th", "")
            lines.append(f"<tr{style}>{''.join(f'<{tag}>{escape(c)}</{tag}>' for c in cells)}</tr>")
        lines.append("</table></div>")
    picture = failure_svg(result)
    if picture and result.failure:
        caption = escape(f"In the case as it was found: {result.failure.found.violation}")
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture).decode()}"
        alt = "A spike raster, and the potential against its allowed band"
        lines.append(f'<p>{caption}</p><img alt="{alt}" src="{source}">')
    return lines
