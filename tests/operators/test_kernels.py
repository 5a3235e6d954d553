import ast
import importlib
from pathlib import Path

from numba.core.dispatcher import Dispatcher

ROOT = Path(__file__).parents[2]


def test_no_kernel_uses_a_name_from_another_file_of_ours():
    """numba renews cached code only when its own file changes, so an upgrade would leave it stale."""
    borrowed, kernels = {}, 0
    for path in [
        *ROOT.glob("operators/**/*.py"),
        *ROOT.glob("schemas/*.py"),
        *ROOT.glob("lab/simulator/*.py"),
    ]:
        parts = path.relative_to(ROOT).with_suffix("").parts
        module = importlib.import_module(".".join(["crankwatch", *parts]))
        imports = [node for node in ast.parse(path.read_text()).body if getattr(node, "level", 0)]
        imported = {alias.name for node in imports for alias in node.names}
        for name, value in vars(module).items():
            if isinstance(value, Dispatcher) and name not in imported:
                kernels += 1
                if used := imported.intersection(value.py_func.__code__.co_names):
                    borrowed[name] = used
    assert kernels and not borrowed
