"""libNVVM and ptxas."""
