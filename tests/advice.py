"""Following an error's advice to the letter."""

import datetime
import re

import polars as pl
import pytest
import recurtrees as rt


def refusal(call, match):
    with pytest.raises(rt.DataError, match=match) as caught:
        call()
    return str(caught.value)


def advised(message, frame, **names):
    """The frame after the first code that the message gives."""
    code = re.search(r"`((?:pl\.col|with_columns)\(.*?)`", message)[1]
    code = code if code.startswith("with_columns") else f"with_columns({code})"
    return eval(f"frame.{code}", {"pl": pl, "datetime": datetime, "frame": frame, **names})
