"""The package's layout, the stub of its compiled module, and the instruction set that runs."""

import ast
import inspect
import os
import platform
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import recurtrees as rt
from numpy._core._multiarray_umath import __cpu_features__ as cpu
from recurtrees import _native

PACKAGE = Path(rt.__file__).parent
# A folder imports only from those on earlier lines.
LAYERS = [
    {"_native"},
    {"_base"},
    {"_runtime"},
    {"_stats"},
    {"_tables"},
    {"data"},
    {"storage", "datasets", "testing"},
    {"features"},
    {"fits"},
    {"mean_function"},
    {"bart", "cox", "forest"},
    {"evaluation", "imputation"},
    {"ehr"},
    {"simulate"},
    {"plot"},
    {"__init__"},
    {"demo"},
]
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported(path):
    """The package's modules that a file imports, also in functions and under TYPE_CHECKING."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                names.add(inner if inner in {*SOURCES, _native.__name__} else node.module)
    return names & set(SOURCES)


IMPORTS = {name: imported(path) for name, path in SOURCES.items()}


def test_there_is_no_import_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(SOURCES)


def test_a_folder_imports_only_from_those_before_it():
    def folder(module):
        return [*module.split("."), "__init__"][1]

    depth = {name: place for place, layer in enumerate(LAYERS) for name in layer}
    assert not [
        (module, used)
        for module, uses in IMPORTS.items()
        for used in uses
        if folder(used) != folder(module) and depth[folder(used)] >= depth[folder(module)]
    ]


def test_few_modules_lie_at_the_top():
    assert len(list(PACKAGE.glob("*.py"))) <= 6


def described(body):
    """Each name in a stub: a function's parameters, a class's members, or None for a constant."""
    names = {}
    for node in body:
        if isinstance(node, ast.FunctionDef):
            is_attribute = any(ast.unparse(each) == "property" for each in node.decorator_list)
            arguments = [each.arg for each in (*node.args.args, *node.args.kwonlyargs)]
            parameters = [name for name in arguments if name not in ("self", "cls")]
            names[node.name.replace("__new__", "__init__")] = None if is_attribute else parameters
        elif isinstance(node, ast.ClassDef):
            names[node.name] = described(node.body)
        elif isinstance(node, ast.AnnAssign):
            names[node.target.id] = None
    return names


def compiled(value):
    """The same of the real thing."""
    if inspect.isroutine(value):
        return [name for name in inspect.signature(value).parameters if name != "self"]
    if not (inspect.isclass(value) or inspect.ismodule(value)):
        return None
    members = {name: compiled(getattr(value, name)) for name in vars(value) if name[0] != "_"}
    if "__new__" in vars(value):
        members["__init__"] = list(inspect.signature(value).parameters)
    return members


def test_the_stub_describes_the_compiled_module():
    stubs = (path.read_text(encoding="utf-8") for path in (PACKAGE / "_native").glob("*.pyi"))
    stubbed = described(ast.parse("\n".join(stubs)).body)
    real = compiled(_native)
    # A typed dictionary exists for the type checker alone.
    is_record = {name for name, item in stubbed.items() if isinstance(item, dict)} - set(real)
    assert all(set(stubbed[name].values()) == {None} for name in is_record)
    assert {name: item for name, item in stubbed.items() if name not in is_record} == real


def supported():
    """Best first, by NumPy's reading of the processor."""
    sets = {
        "avx512": cpu.get("AVX512_SKX"),
        "avx2": cpu.get("AVX2") and cpu.get("FMA3"),
        "neon": platform.machine().lower() in ("aarch64", "arm64"),
        "portable": True,
    }
    return [name for name, is_present in sets.items() if is_present]


@pytest.mark.parametrize("asked", [None, *supported()[1:]])
def test_the_instruction_set_is_the_one_asked_for_or_else_the_best(asked):
    environment = {name: value for name, value in os.environ.items() if name != "RECURTREES_SIMD"}
    ran = subprocess.check_output(
        [sys.executable, "-c", "from recurtrees import _native; print(_native.instruction_set())"],
        env=environment | ({"RECURTREES_SIMD": asked} if asked else {}),
        text=True,
    )
    assert ran.strip() == (asked or supported()[0])


def test_a_misspelt_instruction_set_is_refused():
    code = "import recurtrees as rt; rt.fit_bart(rt.datasets.bladder())"
    environment = os.environ | {"RECURTREES_SIMD": "avx"}
    ran = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"RECURTREES_SIMD" in ran.stderr
    assert b"panic" not in ran.stderr.lower()
