"""Filling a page's template. Every value is escaped, and every picture is inside the page."""

import base64
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure


def render(template: str, **values: Any) -> str:
    environment = Environment(loader=PackageLoader("leafwise.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["data_uri"] = _data_uri
    return environment.get_template(template).render(values)


def _data_uri(figure: Figure) -> str:
    figure.savefig(png := BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
