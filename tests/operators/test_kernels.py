import ast
import importlib
import zlib
from pathlib import Path

from numba.core.dispatcher import Dispatcher

ROOT = Path(__file__).parents[2]


def checksum(path, node):
    """That of the file which an import names."""
    source = path.parents[node.level - 1].joinpath(*(node.module or "").split(".")).with_suffix(".py")
    return f"checksum {zlib.crc32(source.read_bytes()):08x}"


def test_a_kernels_file_changes_with_every_file_that_it_uses():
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
        imported = {alias.name: node for node in imports for alias in node.names}
        for name, value in vars(module).items():
            if isinstance(value, Dispatcher) and name not in imported:
                kernels += 1
                for used in imported.keys() & value.py_func.__code__.co_names:
                    if (mark := checksum(path, imported[used])) not in path.read_text():
                        borrowed[name, used] = f"its import needs the comment `# {mark}`"
    assert kernels and not borrowed
