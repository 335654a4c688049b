from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cbir_tasks.runtime.threads import lone_threads


def counts():
    blas = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
    return [cv2.getNumThreads(), *blas]


def test_thread_pools_come_back_when_another_thread_is_the_last_to_leave():
    if set(before := counts()) == {1}:
        pytest.skip("There is only one core.")
    first, second = lone_threads(), lone_threads()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert set(counts()) == {1}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == before
        with threadpool_limits(1):  # The program can still set its own limits.
            assert set(counts()[1:]) == {1}
