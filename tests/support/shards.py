"""Write shards as WebDataset, zip tools, Hugging Face and img2dataset do."""

import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq


def write_shard(file, members, **options):
    """`members` are names with their bytes, as a dict or as pairs. The suffix names the kind."""
    pairs = list(members.items() if isinstance(members, dict) else members)
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".parquet":
        images = [{"bytes": data, "path": name} for name, data in pairs]
        pq.write_table(pa.table({"image": images}), file, **{"row_group_size": 100} | options)
    elif file.suffix == ".zip":
        with zipfile.ZipFile(
            file, "w", **{"compression": zipfile.ZIP_DEFLATED} | options
        ) as archive:
            for name, data in pairs:
                archive.writestr(name, data)
    else:
        packing = {".tar": "", ".tgz": "gz"}.get(file.suffix, file.suffix[1:])
        with tarfile.open(file, f"w:{packing}", **options) as archive:
            for name, data in pairs:
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(data), 1_700_000_000.5
                archive.addfile(member, io.BytesIO(data))
    return file


def with_sidecars(images):
    """Each image between its `.cls` and its `.json`."""
    for number, (name, data) in enumerate(images.items()):
        key = name.rpartition(".")[0]
        yield f"{key}.cls", str(number % 2).encode()
        yield name, data
        yield f"{key}.json", json.dumps({"key": key, "score": number / 2}).encode()
