"""`gpubuild watch`: rebuilds a project when its inputs change."""
