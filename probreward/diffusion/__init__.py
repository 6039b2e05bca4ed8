"""Scores, score matching and the probability-flow ODE. Tensors only."""
