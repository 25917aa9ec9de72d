import threading
from contextvars import ContextVar

import numpy  # noqa: F401
import pytest
from threadpoolctl import threadpool_limits

from whyworld.core.threads import side_by_side


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2, "blas"):
        yield


def test_results_keep_their_order_and_the_work_sees_the_callers_context():
    offset, second_done = ContextVar("offset"), threading.Event()
    offset.set(10)

    def work(item):
        if item == 0:
            assert second_done.wait(60)
        second_done.set()
        return item + offset.get()

    assert list(side_by_side(work, range(5))) == [10, 11, 12, 13, 14]


def test_an_error_reaches_the_caller_before_much_more_is_started():
    items = iter(range(100))
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda item: 1 / item, items))
    assert next(items) < 10
