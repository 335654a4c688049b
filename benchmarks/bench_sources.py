"""Shards against the same images as single files, on a disk and on MinIO behind a delay."""

import itertools
import shutil
from functools import partial

from tests.support.shards import with_sidecars, write_shard

from .bench_s3 import bucket
from .harness import CBIR, Row, command, faster, peak_bytes, seconds, within
from .inputs import crops

KINDS = {".tar": "WebDataset tar", ".zip": "zip", ".parquet": "Parquet"}


def pack(folder, target, kind, count):
    """Tars get a `.cls` and a `.json` for each image, as WebDataset's have."""
    files = sorted(folder.rglob("*.jpg"))
    for number in range(count):
        images = {file.name: file.read_bytes() for file in files[number::count]}
        write_shard(target / f"{number}{kind}", with_sidecars(images) if kind == ".tar" else images)
    return f"{target}/*{kind}"


def bench_on_a_disk(scratch):
    folder, numbers = crops(scratch / "photos", 8000), itertools.count()
    sources = {f"8 {name} shards": pack(folder, scratch / "8", k, 8) for k, name in KINDS.items()}
    sources["One Parquet file"] = pack(folder, scratch / "1", ".parquet", 1)

    def index(source):
        command(CBIR, "index", source, scratch / f"store{next(numbers)}")

    plain, *times = seconds(*(partial(index, each) for each in (folder, *sources.values())))
    for name, ours in zip(sources, times, strict=True):
        yield within(f"{name} of 8,000 images, against their folder", ours, plain, 1)


def bench_on_s3(scratch):
    folder, numbers = crops(scratch / "all/single", 8000), itertools.count()
    for kind in KINDS:
        pack(folder, scratch / "all/shards", kind, 8)
    with bucket(scratch, scratch / "all") as (far, _):

        def index(source):
            command(CBIR, "index", far.url(f"photos/{source}"), far.url(f"stores/{next(numbers)}"))

        sources = "single", *(f"shards/*{kind}" for kind in KINDS)
        plain, *times = seconds(*(partial(index, each) for each in sources), repeat=2)
    for name, ours in zip(KINDS.values(), times, strict=True):
        yield faster(f"8 {name} shards, 30 ms away, against 8,000 objects", ours, plain, 2)


def bench_memory(scratch):
    """Each file is padded to the size of a camera's, so that bytes, and not rows, would show."""
    files = sorted(crops(scratch / "photos", 2000).rglob("*.jpg"))
    for kind, options in (
        (".tar.gz", {"compresslevel": 0}),
        (".parquet", {"write_batch_size": 16}),
    ):
        peaks = []
        for count in (500, 2000):
            images = {file.name: file.read_bytes().ljust(10**6, b" ") for file in files[:count]}
            shard = write_shard(scratch / f"shard{kind}", images, **options)
            peaks.append(peak_bytes(CBIR, "index", shard, scratch / "store", "--workers", 0))
            shutil.rmtree(scratch / "store")
        small, large = (f"{peak / 1e6:,.0f} MB" for peak in peaks)
        work = f"Memory for a `{kind}` shard of 2 GB, against one of 0.5 GB"
        yield Row(
            work,
            large,
            small,
            f"{peaks[1] / peaks[0]:.2f}x",
            "no growth",
            peaks[1] < 1.15 * peaks[0],
        )
