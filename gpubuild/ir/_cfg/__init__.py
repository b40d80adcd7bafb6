"""Control-flow graphs, and their conversion into the IR's structured statements."""
