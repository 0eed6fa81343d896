"""The import rules keep the layers apart. This keeps I/O, clocks and chance out of the domain."""

import ast

import pytest

from tests.support.processes import ROOT

PURE = {"collections", "datetime", "decimal", "functools", "itertools", "re", "string", "typing"}
PURE |= {"hashlib", "html", "json_repair", "markdown_it"}
IMPURE_CALLS = {"now", "utcnow", "today", "open", "print", "input", "__import__"}


def impurities(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import() | ast.ImportFrom():
                modules = [getattr(node, "module", alias.name) for alias in node.names]
                yield from {name.split(".")[0] for name in modules} - PURE - {"domain", "msgspec"}
            case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if (
                name in IMPURE_CALLS
            ):
                yield name


def test_the_domain_does_no_io_and_reads_no_clock():
    paths = list((ROOT / "domain").rglob("*.py"))
    assert paths
    assert [(path.name, each) for path in paths for each in impurities(path.read_text())] == []


@pytest.mark.parametrize("source", ["import time", "from os import path", "datetime.now(UTC)"])
def test_the_check_notices(source):
    assert list(impurities(source))
