"""The frame of the self-contained HTML pages."""

from html import escape
from pathlib import Path

from gbnf.syntax.diagnostics import visible


def shown(text: str) -> str:
    """A user's text as HTML that can only be read."""
    return escape(visible(text))


def page(title: str, body: str) -> str:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{shown(title)}</title>
<style>
{style}</style>
</head>
<body>
<h1>{shown(title)}</h1>
{body}
</body>
</html>
"""
