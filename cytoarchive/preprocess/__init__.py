"""From a file's stored values to named, compensated and scaled events."""
