"""Groups of exact and near copies."""
