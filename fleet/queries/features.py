"""The features that a model computed, by name."""

import polars as pl

from ...common.errors import InputError
from ..results import Results


def features(results: Results, model: str | None = None) -> pl.LazyFrame:
    """The features of one model as named columns. Where only one model has any, it need not be named."""
    with results.reading():
        names = dict(results.everything.scan("models").select("model", "features").collect().iter_rows())
        used = [model] if model else results.scan("features").select("model").unique().collect()["model"]
    if not len(used):
        raise InputError("there are no features in that period, site and engine: check their spelling")
    if len(used) != 1 or used[0] not in names:
        raise InputError(f"name the model whose features you want: {', '.join(names) or 'there is none yet'}")
    columns = [pl.col("values").list.get(index).alias(name) for index, name in enumerate(names[used[0]])]
    rows = results.scan("features").filter(pl.col("model") == used[0])
    return rows.select("engine", "channel", "start", *columns)
