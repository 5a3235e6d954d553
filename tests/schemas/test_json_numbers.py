import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.schemas.json_numbers import read_numbers
from crankwatch.schemas.messages import decode

NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,21})(\.0{0,4}[0-9]{1,21})?([eE][-+]?[0-9]{1,2})?", fullmatch=True)


def read(text):
    return read_numbers(text.encode())


@given(st.lists(NUMBERS, min_size=1, max_size=4), st.sampled_from([",", ", ", " \t,\r\n"]))
def test_numbers_are_read_as_by_json_or_left_to_it(numbers, comma):
    found = read(f"[{comma.join(numbers)}]")
    assert found is None or found == pytest.approx(list(map(float, numbers)), rel=5e-16, abs=0)


@settings(max_examples=300)
@given(st.text("0019.eE+-, \x0b]", max_size=6))
def test_only_valid_json_is_read(inside):
    if (found := read(f"[{inside}]")) is not None:
        assert found == pytest.approx(json.loads(f"[{inside}]"))


@pytest.mark.parametrize(
    "fields", ['"other": [1], "samples": []', '"note": "[1]", "samples": "", "dtype": "int16"']
)
def test_no_other_array_is_taken_for_the_samples(fields):
    with pytest.raises(InputError, match="at least one number"):
        decode("crankwatch/e/accel/x", f'{{"t": 1, "rate": 100, {fields}}}'.encode())


def test_what_gateways_usually_send_is_read():
    numbers = np.random.default_rng(0).normal(size=300) * np.logspace(-12, 12, 300)
    for values in numbers, numbers.round(3), numbers.astype(int), numbers.astype("f4"):
        assert read(json.dumps(values.tolist(), indent=1)) == pytest.approx(values, rel=5e-16, abs=0)


@pytest.mark.parametrize(
    "text", ["[]", "[ ]", "[1,null]", "[[1]]", "[1,[2]]", '["1"]', '"[1]"', "1", "[1e400]", "[1e4294967297]"]
)
def test_anything_else_is_left_alone(text):
    assert read(text) is None


@pytest.mark.parametrize(
    "samples", ["[1,]", "[1.]", "[.5]", "[01]", "[+1]", "[1e]", "[1e+]", "[-]", "[1 2]", "[1", "[1e999]"]
)
def test_broken_numbers_are_refused(samples):
    with pytest.raises(InputError):
        decode("crankwatch/e/accel/x", f'{{"t": 1, "rate": 100, "samples": {samples}}}'.encode())
