"""Self-contained HTML pages: templates that extend `base.html`, with every value escaped."""

import base64
from functools import cache

import jinja2


def data_uri(data: bytes, media_type: str = "image/jpeg") -> str:
    """Bytes as a URL that holds them."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


@cache
def environment() -> jinja2.Environment:
    """The templates of `reports/templates`, with the filters `data_uri` and `thousands`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(data_uri=data_uri, thousands="{:,}".format)
    return templates


def render(template: str, /, **values: object) -> str:
    """The page that this template makes of these values."""
    return environment().get_template(template).render(values)
