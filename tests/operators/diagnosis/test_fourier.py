import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from crankwatch.operators.diagnosis.fourier import LENGTHS, real_transform, transform

smooth = st.builds(
    lambda a, b, c: 2**a * 3**b * 5**c, st.integers(3, 9), st.integers(0, 2), st.integers(0, 2)
)
lengths = st.integers(1, LENGTHS.stop + 100) | smooth


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@given(n=lengths, count=st.integers(0, 3), inverse=st.booleans())
@example(n=LENGTHS.start, count=2, inverse=False)
@example(n=LENGTHS.start + 1, count=2, inverse=True)
def test_it_is_numpys_and_writes_only_its_own_rows(dtype, n, count, inverse):
    table = np.random.default_rng(n).normal(size=(count + 2, 2 * n)).view(complex).astype(dtype)
    expected = table.astype(complex)
    expected[1:-1] = np.fft.ifft(expected[1:-1]) * n if inverse else np.fft.fft(expected[1:-1])

    transform(table[1:-1], inverse=inverse)

    np.testing.assert_allclose(table, expected, atol=50 * np.finfo(dtype).eps * n**0.5)


@given(lengths)
def test_the_real_transform_is_numpys(half):
    rows = np.random.default_rng(half).normal(size=(2, 2 * half)).astype(np.float32)
    np.testing.assert_allclose(real_transform(rows.copy()), np.fft.rfft(rows), atol=1e-5 * half**0.5)


@given(lengths)
def test_a_row_does_not_depend_on_the_others(n):
    rows = np.random.default_rng(n).normal(size=(3, 2 * n)).astype(np.float32).view(np.complex64)
    rows[0], alone = np.nan, rows[1:2].copy()
    transform(rows), transform(alone)
    assert (rows[1] == alone[0]).all()
