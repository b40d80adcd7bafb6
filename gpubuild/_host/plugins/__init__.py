"""Loading plugins, and running their work in isolation."""
