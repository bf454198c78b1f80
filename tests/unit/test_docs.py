"""The manual's examples run, and the calls that it names exist and take those keywords."""

import ast
import functools
import inspect
import re
from pathlib import Path

import pytest

import typecv_tk as tk

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def examples(page):
    """Each Python block, padded so that a traceback points at its line in the page."""
    text = page.read_text()
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


def named(dotted):
    return functools.reduce(getattr, dotted.split(".")[1:], tk)


@pytest.mark.parametrize("name", ["api.md", "lucas-kanade.md", "measuring.md", "migrating.md"])
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, variables = list(examples(PAGES[name])), {}
    assert blocks
    for block in blocks:
        exec(compile(block, PAGES[name], "exec"), variables)


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_names_and_keywords_exist(page):
    text = page.read_text()
    for dotted in re.findall(r"\btk(?:\.\w+)+", text):
        named(dotted)
    for dotted, arguments in re.findall(r"`(tk(?:\.\w+)+)\(([^`]*)\)`", text):
        keywords = re.findall(r"(\w+)=", arguments)
        inspect.signature(named(dotted)).bind_partial(**dict.fromkeys(keywords))
    for node in (node for block in examples(page) for node in ast.walk(ast.parse(block))):
        if isinstance(node, ast.Call) and re.fullmatch(r"tk(\.\w+)+", ast.unparse(node.func)):
            keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
            inspect.signature(named(ast.unparse(node.func))).bind_partial(**keywords)


def test_the_reference_lists_every_public_name():
    listed = set(re.findall(r"\btk(?:\.\w+)+", PAGES["api.md"].read_text()))
    modules = {"tk.gates", "tk.samples", "tk.widgets"}
    public = {f"{module}.{name}" for module in ("tk", *modules) for name in named(module).__all__}
    assert public - modules - {"tk.cv"} - listed == set()
