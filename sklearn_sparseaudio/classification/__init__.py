"""Frame-level and clip-level classification."""
