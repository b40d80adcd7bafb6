"""From a call's arguments to the driver."""
