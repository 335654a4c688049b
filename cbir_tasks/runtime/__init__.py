"""The cluster, its workers, the watchdog and progress."""
