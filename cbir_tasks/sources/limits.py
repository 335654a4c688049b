"""Which files count as images or as shards, by their names and sizes."""

MAX_BYTES = 2 * 1024**3
DOWNLOAD_MB, DOWNLOAD_SECONDS, HOST_CONNECTIONS = 100.0, 60.0, 8
"""The limits for the URLs of a list, unless a job is told others."""
RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef"),
    *(".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2"),
    *(".srf", ".srw", ".x3f"),
)
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".gif", ".bmp", ".webp"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"),
    ".jxl",
    *RAW_SUFFIXES,
)
TAR_SUFFIXES = ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"
ZIP_SUFFIXES, PARQUET_SUFFIXES = (".zip",), (".parquet",)
LIST_SUFFIXES = ".csv", ".tsv", ".jsonl", ".ndjson", ".txt", ".lst", ".list"


def too_large(size: int) -> str | None:
    """The reason to refuse a file of this many bytes, if there is one."""
    if size > MAX_BYTES:
        return f"{size:,} bytes is over the limit of {MAX_BYTES:,}"
    return None


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def is_shard_name(name: str) -> bool:
    return name.lower().endswith((*TAR_SUFFIXES, *ZIP_SUFFIXES, *PARQUET_SUFFIXES))
