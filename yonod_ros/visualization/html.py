"""Self-contained HTML. Text is escaped here, where it enters the page."""

import base64
from collections.abc import Mapping, Sequence
from html import escape

import cv2
import numpy as np

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
table { border-collapse: collapse }
th, td { padding: .15rem 1.2rem .15rem 0; text-align: left; vertical-align: top }
th { border-bottom: 1px solid #999 }
svg, img { max-width: 100% }
figure { display: inline-block; margin: 0 .5rem 1rem 0 }
"""


def render_page(title: str, sections: Mapping[str, str]) -> str:
    """Return a complete page. `sections` maps headings, which are plain text, to HTML."""
    body = "\n".join(f"<h2>{escape(heading)}</h2>\n{section}" for heading, section in sections.items())
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{STYLE}</style>'
    body = f"<h1>{escape(title)}</h1>\n{body}"
    return f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'


def render_table(rows: Sequence[Sequence[object]]) -> str:
    """Return a table of `rows`, of which the first is the header."""
    lines = (
        "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
    )
    return "<table>" + "\n".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def render_paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def render_list(items: Sequence[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>"


def encode_jpeg(image: np.ndarray, width: int) -> bytes:
    """Return the RGB `image` as a JPEG that is `width` pixels wide."""
    size = (width, max(1, width * image.shape[0] // image.shape[1]))
    resized = cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def render_figure(jpeg_bytes: bytes, caption: str) -> str:
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg_bytes).decode()}"
    return f'<figure><img src="{source}" alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'
