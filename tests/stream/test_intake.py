from hypothesis import given
from hypothesis import strategies as st

from crankwatch.schemas.signals import Crank, Frame
from crankwatch.stream.intake import _alike_together


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans())))
def test_rounds_keep_the_order_of_each_engine(kinds):
    received = [
        (Frame(engine, "x", t_us, 100, None) if is_frame else Crank(engine, t_us), None, True)
        for t_us, (engine, is_frame) in enumerate(kinds)
    ]
    by_engine = [
        sorted(one, key=lambda item: item[0].engine) for one in (_alike_together(received), received)
    ]
    assert by_engine[0] == by_engine[1]
