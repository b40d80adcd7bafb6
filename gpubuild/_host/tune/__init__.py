"""`gpubuild tune`: measures each backend's choices on recorded launches."""
