"""Self-contained HTML pages. Every helper escapes a plain `str`, and passes on the `Html` that another one made."""

import base64
import html
import io
import urllib.parse
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from siamfcpp_ros.evaluation.scoring import cell_text
from siamfcpp_ros.files.atomic import write_atomically

SIGNATURE = '<!DOCTYPE html>\n<meta name="generator" content="siamfcpp_ros">\n'
STYLE = Path(__file__).with_name("page.css").read_text()
IN_STEP = f"<script>{Path(__file__).with_name('players.js').read_text()}</script>"


class Html(str):
    """Markup that is safe as it is."""


def escaped(text: object) -> Html:
    return text if isinstance(text, Html) else Html(html.escape(str(text)))


def heading(text: str) -> Html:
    return Html(f"<h2>{escaped(text)}</h2>")


def paragraph(text: str) -> Html:
    return Html(f"<p>{escaped(text)}</p>")


def row(parts: Iterable[Html]) -> Html:
    """Side by side, wrapping on a narrow screen."""
    return Html(f'<div class="row">{"".join(map(escaped, parts))}</div>')


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], groups: Sequence[tuple[str, int]] = ()) -> Html:
    """`groups` are titles above the columns, each with how many it spans."""
    rows = list(rows)
    numeric = [any(isinstance(each[i], int | float | np.number) for each in rows) for i in range(len(columns))]
    styles = [' class="number"' if each else "" for each in numeric]

    def line(tag: str, cells: Sequence[object]) -> str:
        pairs = zip(styles, cells, strict=True)
        return "<tr>" + "".join(f"<{tag}{style}>{escaped(cell_text(cell))}</{tag}>" for style, cell in pairs) + "</tr>"

    titles = "".join(f'<th class="group" colspan="{span}">{escaped(title)}</th>' for title, span in groups)
    heads = [f"<tr>{titles}</tr>" if groups else "", line("th", columns)]
    body = "\n".join([*heads, *(line("td", each) for each in rows)])
    return Html(f'<div class="scroll"><table>{body}</table></div>')


def new_plot(title: str, x_label: str, y_label: str, inches: tuple[float, float] = (5.6, 4.0)) -> tuple[Figure, Axes]:
    figure = Figure(figsize=inches, constrained_layout=True)
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return figure, axes


def plot(figure: Figure, description: str) -> Html:
    """Any matplotlib figure. `description` is for readers who cannot see it."""
    for text in figure.findobj(Text):
        text.set_text(text.get_text().replace("$", r"\$"))  # or a name between two dollars is parsed as maths
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(picture, format="svg")
    return Html(f"<figure>{_image('svg+xml', picture.getvalue(), description)}</figure>")


def photo(bgr: np.ndarray, caption: str) -> Html:
    image = _image("jpeg", cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes(), caption)
    return Html(f"<figure>{image}<figcaption>{escaped(caption)}</figcaption></figure>")


def link(name: str) -> Html:
    """To a file beside the page."""
    return Html(f'<p><a href="{urllib.parse.quote(name)}">{escaped(name)}</a></p>')


def players(names: Iterable[str]) -> Html:
    """Videos beside the page, which play, pause and seek together."""
    player = '<figure><video controls muted width="580" src="{}"></video><figcaption>{}</figcaption></figure>'
    return Html(row(Html(player.format(urllib.parse.quote(name), link(name))) for name in names) + IN_STEP)


def moment(text: str, video: str, seconds: float) -> Html:
    """A link that takes the page's players to the frame with this time."""
    # A player shows the frame before if the time is rounded down.
    return Html(f'<a href="{urllib.parse.quote(video)}#t={max(seconds, 0) + 0.001:.4f}">{escaped(text)}</a>')


def write_page(path: Path, title: str, parts: Iterable[Html]) -> None:
    """Replaces `path`, whole or not at all."""
    page = (
        f'{SIGNATURE}<meta charset="utf-8">\n<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escaped(title)}</title>\n<style>{STYLE}</style>\n<h1>{escaped(title)}</h1>\n"
    )
    write_atomically(path, (page + "\n".join(map(escaped, parts)) + "\n").encode(errors="replace"))


def _image(kind: str, content: bytes, description: str) -> str:
    return f'<img alt="{escaped(description)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'
