"""Self-contained HTML pages. Every value is escaped, and a page may load and run nothing."""

import base64
import io
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def render_page(template: str, **values: Any) -> bytes:
    """Fill in one of `templates/`, which extend `page.html`."""
    environment = Environment(
        loader=PackageLoader("probreward.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["image"] = _image_source
    return environment.get_template(template).render(**values).encode(errors="replace")


def _image_source(figure: "Figure") -> str:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
