"""What a project says and holds: its settings, packages, sources and tuning file."""
