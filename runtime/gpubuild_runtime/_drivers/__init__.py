"""One driver for each kind of device. Each imports its own library, and only when asked."""
