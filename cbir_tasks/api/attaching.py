"""Bring your own columns and vectors into a store."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from ..files.locations import Place
from ..runtime.progress import Monitor
from .options import Several, several

if TYPE_CHECKING:
    from ..files.tables import TableLike
    from ..kernels.arrays import Array


def annotate(
    store: Place, table: TableLike | None = None, *, drop: Several[str] = ()
) -> dict[str, Any]:
    """Attach your own columns to images, for filters, results and exports.

    Images that the table does not name keep the values that they have.

    Args:
        table: A CSV, TSV, JSON Lines, Parquet or xlsx file, a pandas, Polars or Arrow table, or a
            dict of columns. It has a `path` column.
        drop: An attached column to remove.

    Returns:
        The new `snapshot`, its `columns` with their types, how many rows `matched` an image, how
        many are `unmatched`, and a few `unmatched_examples`.

    Example:
        >>> stars = {"path": ["cat/01.jpg", "cat/02.jpg"], "stars": [5, 2]}
        >>> cbir.annotate("photos.cbir", stars)["columns"]
        {'stars': 'int64'}
        >>> store.latest().query(id="cat/00.jpg", where="stars >= 4")["path"].to_pylist()
        ['cat/01.jpg']
    """
    from ..indexing.annotating import run_annotation

    return run_annotation(store, table, several(drop))


def import_vectors(
    vectors: Place | Array,
    store: Place,
    table: TableLike | None = None,
    recipe: str | None = None,
    metric: str | None = None,
    *,
    key: str | None = None,
    append: bool = False,
    prepare: Several[str] = (),
    refit: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    client: Any = None,
    monitor: Monitor | None = None,
) -> dict[str, Any]:
    """Store your own vectors under a recipe's name, to query and evaluate them.

    This makes a new store, or joins an indexed one by path. Importing a name again replaces it.
    Besides a file, `table` may be a pandas, Polars or Arrow table, or a list of paths.

    Args:
        vectors: An array of `images x values`, a file of one (.npy, .npz, .fvecs, .bvecs,
            .safetensors or .parquet), or a folder that clip-retrieval wrote. They are stored as
            float32.
        table: A table whose `path` column names the image of each vector, unless the vectors' own
            file does.
        recipe: What to call these vectors. It must be given.
        metric: How they are compared: `cosine`, or by default `euclidean`.
        key: The array or column that has the vectors, in a file with several.
        append: Add to the recipe's vectors. A path that has one already gets the new one.

    Returns:
        The new `snapshot`, the number of its `images`, how many vectors were `imported`, how many
        are `unmatched`, and a few `unmatched_examples`.

    Example:
        >>> vectors = [[0, 0], [3, 4], [6, 8]]
        >>> cbir.import_vectors(vectors, "points.cbir", ["a", "b", "c"], "mine")["imported"]
        3
        >>> cbir.open_store("points.cbir").query(id="a")["distance"].to_pylist()
        [5.0, 10.0]
    """
    from ..indexing.importing import Import
    from ..runtime.cluster import Cluster
    from ..search.preparing import Preparer

    if recipe is None:
        raise OptionError("recipe", "is needed, as a name for the vectors")
    with Cluster.of(scheduler, workers, client, monitor) as cluster:
        finish = Preparer(cluster, several(prepare), refit)
        return Import(vectors, table, key, recipe, metric, append).run(store, finish)
