"""Scores a model against ground truth, and draws the comparison."""
