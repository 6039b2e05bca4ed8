"""Belief densities over numbers: an estimator and its samplers."""
