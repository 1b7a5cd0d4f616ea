"""Keep all derived data current: find what an edit makes stale, and build it again."""
