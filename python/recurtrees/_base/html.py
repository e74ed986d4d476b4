"""What a notebook shows."""

from collections.abc import Iterable
from html import escape


def html_table(caption: str, facts: Iterable[tuple[str, object]]) -> str:
    """Labels and their values, all as plain text."""
    rows = "".join(
        f"<tr><th style='text-align: left'>{escape(label)}</th>"
        f"<td style='text-align: left'>{escape(str(value))}</td></tr>"
        for label, value in facts
    )
    # The classes stop notebooks from typesetting the text between two dollar signs.
    return (
        f"<table class='tex2jax_ignore mathjax_ignore'><caption>{caption}</caption>{rows}</table>"
    )
