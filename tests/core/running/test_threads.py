import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from tidycv.core.running.threads import thread_map


def test_a_map_inside_a_map_does_not_wait_for_its_own_pool():
    assert list(thread_map(lambda n: sum(thread_map(abs, range(n), 1e9)), range(50), 1e9))[-1] == 1176


def test_the_name_of_the_calling_thread_does_not_matter():
    def runs_elsewhere():
        return threading.get_ident() not in thread_map(lambda _: threading.get_ident(), range(4), 1e9)

    with ThreadPoolExecutor(1, thread_name_prefix="tidycv") as pool:
        assert pool.submit(runs_elsewhere).result() == (pl.thread_pool_size() > 1)
