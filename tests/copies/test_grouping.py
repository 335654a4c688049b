from hypothesis import given
from hypothesis import strategies as st

from cbir_tasks.copies.grouping import Likeness, gather


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3)), min_size=1, max_size=25))
def test_each_copy_is_held_to_an_original_that_stays(pictures):
    """A picture is a place on a line and a quality, so likeness does not pass along a chain."""

    def covers(ours, theirs):
        (here, good), (there, other) = pictures[ours], pictures[theirs]
        return abs(here - there) <= 1 and good >= other

    def compare(ours, theirs):
        return Likeness(
            "near" if covers(theirs, ours) else None, "near" if covers(ours, theirs) else None
        )

    numbers = range(len(pictures))
    copies = gather({n: [m for m in numbers if m != n] for n in numbers}, compare, int.__gt__)
    for picture, copy in copies.items():
        assert covers(copy.original, picture)
        assert copy.original not in copies
    if len({place for place, _ in pictures}) == 1:
        assert len(copies) == len(pictures) - 1
