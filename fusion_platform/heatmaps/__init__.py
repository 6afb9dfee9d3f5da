"""A model's tile scores, laid over their slide."""
