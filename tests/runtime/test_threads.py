from concurrent.futures import ThreadPoolExecutor

import cv2
import pytest
import uvicorn
from threadpoolctl import threadpool_info, threadpool_limits

from cbir_tasks.runtime.threads import lone_threads
from cbir_tasks.web.server import serve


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


def test_the_server_answers_without_the_libraries_thread_pools(sample_store, monkeypatch):
    before, during = counts(), []
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: during.extend(counts()))
    serve(sample_store, "127.0.0.1", 0, None, lambda _: None)
    assert set(during) == {1}
    assert counts()[: len(before)] == before
