"""Habits that the source keeps, and that no linter checks."""

import ast
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def is_sequence(node):
    literal = isinstance(node, ast.JoinedStr | ast.List | ast.ListComp | ast.Tuple)
    return literal or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def is_truth(node):
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in ("bool", "any", "all", "isinstance")
    if isinstance(node, ast.BoolOp):
        return any(map(is_truth, node.values))
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)


def hidden_conditionals(source):
    """The lines that plainly multiply a sequence by a truth value. Names would need their types."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        if any(map(is_sequence, (node.left, node.right)))
        if any(map(is_truth, (node.left, node.right)))
    ]


def test_no_sequence_is_multiplied_by_a_truth_value():
    tried = "'s' * (n > 1)\n[0] * n\nbool(a) * [a]\nx * (x > 0)\n(a,) * (a and not b)"
    assert hidden_conditionals(tried) == [1, 3, 5]
    mypy = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["mypy"]
    paths = [path for name in mypy["packages"] for path in (ROOT / name).rglob("*.py")]
    found = {path: hidden_conditionals(path.read_text("utf-8")) for path in paths}
    assert {path: lines for path, lines in found.items() if lines} == {}
