"""The pipeline from sources to published artifacts."""
