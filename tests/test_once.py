import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from cbir_tasks.once import cached_property


class Slow:
    @cached_property
    def value(self):
        time.sleep(0.05)
        return []


def test_all_threads_get_the_same_value_and_it_can_be_pickled():
    slow = Slow()
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(lambda _: slow.value, range(8)))
    assert all(value is slow.value for value in values)
    assert vars(pickle.loads(pickle.dumps(slow))) == {"value": []}


def test_objects_do_not_wait_for_each_other():
    both = threading.Barrier(2, timeout=60)

    class Meeting:
        @cached_property
        def place(self):
            return both.wait()

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda _: Meeting().place, range(2))) == [0, 1]
