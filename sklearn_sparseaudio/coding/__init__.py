"""Estimators that code frames sparsely against atoms."""
