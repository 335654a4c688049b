"""Plan what changed, compute it in partitions, and commit it."""
