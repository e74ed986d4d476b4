"""`help` explains every argument of the public calls."""

import inspect
import re

import pytest
import recurtrees as rt


def public_calls():
    """Each function and method, by name, with the docstring of its class."""
    for module in (rt, rt.datasets, rt.ehr, rt.plot, rt.simulate, rt.testing):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield f"{module.__name__}.{name}", value, ""
            elif inspect.isclass(value):
                for member, method in inspect.getmembers(value, inspect.isfunction):
                    # Users construct a Profile, and are handed the other classes.
                    if member[0] != "_" or (value, member) == (rt.Profile, "__init__"):
                        yield f"{name}.{member}", method, value.__doc__ or ""


@pytest.mark.parametrize(
    ("call", "class_text"), [pytest.param(*rest, id=name) for name, *rest in public_calls()]
)
def test_every_argument_is_named_in_backticks_or_under_args(call, class_text):
    text = f"{inspect.getdoc(call) or ''}\n{class_text}"
    named = {*re.findall(r"`(\w+)[`=]", text), *re.findall(r"^ +(\w+): ", text, re.MULTILINE)}
    assert set(inspect.signature(call).parameters) - {"self"} - named == set()
