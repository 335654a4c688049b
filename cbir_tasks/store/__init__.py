"""The catalog, feature segments, manifests, commits and compaction."""
