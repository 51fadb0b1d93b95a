"""Estimators that learn or build atoms."""
