"""The stored form of an engine's state. `python -m tests.stored.test_state_shape` writes it anew."""

from pathlib import Path

from msgspec import inspect

from crankwatch.operators.engine_state import EngineState
from crankwatch.storage.engine_states import VERSION

SHAPE = Path(__file__).with_name("state-shape.txt")


def describe(kind, structs):
    """A type as text. Structs are numbered as they are met, and their lines go to `structs`."""
    if isinstance(kind, inspect.StructType):
        if kind.cls not in structs:
            structs[kind.cls] = None
            names = (
                [""] * len(kind.fields) if kind.array_like else [f"{field.name}: " for field in kind.fields]
            )
            fields = [
                name + describe(field.type, structs) for name, field in zip(names, kind.fields, strict=True)
            ]
            structs[kind.cls] = ", ".join([f"tag {kind.tag}"] * (kind.tag is not None) + fields)
        return f"#{list(structs).index(kind.cls)}"
    values = [getattr(kind, name) for name in kind.__struct_fields__]
    parts = [part for value in values for part in (value if isinstance(value, tuple) else [value])]
    inner = ", ".join(describe(part, structs) for part in parts if isinstance(part, inspect.Type))
    name = type(kind).__name__.removesuffix("Type").lower().replace("custom", "array")
    return inner if name == "metadata" else f"{name}[{inner}]" if inner else name


def shape():
    describe(inspect.type_info(EngineState), structs := {})
    return f"version {VERSION}\n" + "".join(
        f"#{number}: {line}\n" for number, line in enumerate(structs.values())
    )


def test_the_shape_changes_only_on_purpose():
    """If fields were only added at the end, write the file anew. Any other change needs a migration."""
    assert shape() == SHAPE.read_text()


if __name__ == "__main__":
    SHAPE.write_text(shape())
