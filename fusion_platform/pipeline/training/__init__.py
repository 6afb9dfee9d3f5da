"""Each fold's models, scores and fusion."""
