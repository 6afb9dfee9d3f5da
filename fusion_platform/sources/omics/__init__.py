"""Count files and matrices, to values."""
