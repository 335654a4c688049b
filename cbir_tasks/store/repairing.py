"""Commit a snapshot without its damaged segments, views and models, which can be made again."""

from collections.abc import Set

import numpy as np
import pyarrow as pa

from ..errors import CbirError
from ..files.columns import integers
from ..files.storage import Files
from .commits import commit, existing_manifest
from .manifest import Finish, Manifest
from .receipts import read_receipts, work_files
from .revising import Revision
from .segments import segment_files


def drop_segments(files: Files, damaged: Set[str], finish: Finish) -> Manifest:
    """The latest manifest, after any commit that it takes to be rid of these files."""
    manifest = existing_manifest(files)
    for name in damaged & {blob.name for blob in manifest.tables()}:
        raise CbirError(
            f"The catalog's file {name} is damaged, which cannot be repaired. Bring it back from "
            "a backup, or `cbir restore` a sound snapshot."
        )
    # A receipt that outlived its commit would offer the same segment again.
    receipts = read_receipts(files, work_files(files, ".parquet"))
    files.delete(receipt.name for receipt in receipts if damaged & receipt.chunks().keys())

    revision, features = Revision(files, manifest), dict(manifest.features)
    for key, feature in manifest.features.items():
        if bad := [s for s in feature.segments if segment_files(key, s)[0] in damaged]:
            addresses = integers(revision.read([key], departed=True)[key])
            lost = np.zeros(len(addresses), bool)
            for segment in bad:
                lost |= (addresses >= segment.first) & (addresses < segment.first + segment.rows)
            # New versions keep every view from answering with the values that are dropped.
            count = int(lost.sum())
            columns = {
                key: pa.nulls(count, pa.int64()),
                "version": pa.array(revision.new_ids(count)),
            }
            revision.set_columns(np.flatnonzero(lost), columns)
            sound = [segment for segment in feature.segments if segment not in bad]
            features[key] = feature.model_copy(update={"segments": sound})
    views = {
        key: view
        for key, view in manifest.views.items()
        if damaged.isdisjoint(blob.name for blob in view.blobs())
    }
    models = {
        key: blobs
        for key, blobs in manifest.models.items()
        if damaged.isdisjoint(blob.name for blob in blobs.values())
    }
    if (features, views, models) == (manifest.features, manifest.views, manifest.models):
        return manifest
    update = {"features": features, "views": views, "models": models}
    repaired = revision.finish(manifest.model_copy(update=update))
    return commit(files, finish(files, repaired), "repair")
