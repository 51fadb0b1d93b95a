"""Plots, in the style of scikit-learn's Display classes."""
