"""Simulated annotators, and experiments whose true answer is known."""
