"""Comparisons: their record, the layouts they come in, and their splits."""
