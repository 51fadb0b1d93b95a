"""Who sounds when, in recordings and in live streams."""
