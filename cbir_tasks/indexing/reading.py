"""Read a source that may stop answering, for one file or for all."""

from collections.abc import Callable, Iterator, Sequence

from ..errors import CbirError
from ..runtime.errands import Errand, Stalled
from ..runtime.threads import prefetch, unless_stalled
from ..runtime.watchdog import IMAGE_TIMEOUT
from ..sources.combined import Sources
from ..sources.source import Wanted

_MOST_STALLS = 20
"""Each costs minutes and a thread. With more in a run, it is not the files that are at fault."""
_ADVICE = "Check its mount and run again: finished work is kept."


def read_each(
    source: Sources, files: Sequence[Wanted], timeout: float
) -> Iterator[bytes | OSError]:
    """As `source.read_each`, with Stalled for a file that is silent for `timeout` seconds."""
    done = 0
    try:
        for data in unless_stalled(source.read_each(files), timeout):
            yield data
            done += 1
    except Stalled:
        # A source reads several files at a stretch, so it is not known yet which one is stuck.
        yield from prefetch(
            lambda f: read_one(source, f, timeout), files[done:], 8, lambda f: f.size
        )


def read_one(source: Sources, file: Wanted, timeout: float) -> bytes | OSError:
    try:
        return Errand(lambda: source.read(file)).start().read(file.size, timeout)
    except OSError as error:
        return error


def check_stalls(source: Sources, paths: Sequence[str]) -> None:
    """Fail if so many reads were given up that the run could take days."""
    if len(paths) > _MOST_STALLS:
        raise CbirError(
            f"The source {source} does not answer: over {_MOST_STALLS} reads hung, such as that "
            f"of {min(paths)}. {_ADVICE}"
        )


def answered[Result](source: object, work: Callable[[], Result], timeout: float) -> Result:
    """The result of work on the whole source, such as listing it, however long it is busy."""
    try:
        return Errand(work).start().result(max(timeout, IMAGE_TIMEOUT))
    except Stalled as error:
        raise CbirError(f"The source {source} gave {error}. {_ADVICE}") from None
