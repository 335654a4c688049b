"""Give the segments of finished partitions their place among a store's."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..files.columns import conform, integers, put
from ..store.catalog import CATALOG
from ..store.manifest import StoredFeature
from ..store.receipts import Receipt
from ..store.segments import by_segment
from .results import check_shape


def fitting(receipts: Sequence[Receipt], stored: dict[str, StoredFeature]) -> list[Receipt]:
    """Without the work of descriptors that gave several shapes, which would fail every run."""
    shapes = {key: {feature.shape} for key, feature in stored.items()}
    for receipt in receipts:
        for key, feature in receipt.features.items():
            shapes.setdefault(key, set()).add(feature.shape)
    return [r for r in receipts if all(len(shapes[key]) == 1 for key in r.features)]


def pooled(
    receipts: Sequence[Receipt], keys: Collection[str], stored: dict[str, StoredFeature]
) -> pa.Table:
    """The receipts' rows, with their segments added to `stored` and addresses to match."""
    tables = [conform(receipt.rows, CATALOG) for receipt in receipts]
    for key in keys:
        offers = [(n, r.features[key]) for n, r in enumerate(receipts) if key in r.features]
        if not offers:
            continue
        feature = stored.get(key) or offers[0][1].model_copy(update={"segments": []})
        for _, offer in offers:
            check_shape(feature.descriptor, offer.shape, feature.shape)
        have = {segment.name for segment in feature.segments}
        offers = [(n, offer) for n, offer in offers if offer.segments[0].name not in have]
        stored[key] = feature.extended([offer.segments[0] for _, offer in offers])
        for (n, _), segment in zip(offers, stored[key].segments[len(have) :], strict=True):
            tables[n] = put(tables[n], key, pc.add(receipts[n].rows[key], segment.first))
    empty = pa.schema([*CATALOG, *((key, pa.int64()) for key in keys)]).empty_table()
    return pa.concat_tables([empty, *tables], promote_options="default")


def without_unused(
    stored: dict[str, StoredFeature], earlier: dict[str, StoredFeature], rows: pa.Table
) -> dict[str, StoredFeature]:
    """The features with their earlier segments, and of the new ones those that the rows use."""
    features = {}
    for key in stored.keys() & set(rows.column_names):
        count = len(earlier[key].segments) if key in earlier else 0
        used = {segment.name for segment, _ in by_segment(stored[key], integers(rows[key]))}
        segments = [s for n, s in enumerate(stored[key].segments) if n < count or s.name in used]
        features[key] = stored[key].model_copy(update={"segments": segments})
    return {key: features[key] for key in stored if key in features}
