"""Fills the templates in pages/, which make self-contained HTML pages."""

from html import escape

from gbnf.syntax.diagnostics import visible


def shown(text: str) -> str:
    """A user's text as HTML that can only be read."""
    return escape(visible(text))


def page(title: str, body: str = "", template: str = "page.html", **values: object) -> str:
    """`body` is HTML. The `values` are escaped, as by `shown`, unless the template marks them as safe."""
    from jinja2 import Environment, PackageLoader

    def finalize(value: object) -> object:
        return visible(value) if type(value) is str else value

    pages = Environment(loader=PackageLoader("gbnf.debug", "pages"), autoescape=True, finalize=finalize)
    return pages.get_template(template).render(title=title, body=body, **values)
