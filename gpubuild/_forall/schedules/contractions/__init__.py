"""Strategies for contractions, the loops that compute matrix products."""
