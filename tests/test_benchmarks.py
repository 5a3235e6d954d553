import ast
from pathlib import Path
from pkgutil import resolve_name


def test_every_name_that_a_benchmark_takes_from_the_product_exists():
    """The benchmarks are too slow to run here, and some need peers that may not be installed."""
    imports = [
        node
        for path in Path(__file__).parents[1].glob("benchmarks/*.py")
        for node in ast.parse(path.read_text()).body  # an import under an `if` may be for another version
        if isinstance(node, ast.ImportFrom) and node.module.startswith("crankwatch")
    ]
    assert imports
    for node in imports:
        for alias in node.names:
            resolve_name(f"{node.module}.{alias.name}")
