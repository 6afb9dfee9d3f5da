"""Plain radiographs."""
