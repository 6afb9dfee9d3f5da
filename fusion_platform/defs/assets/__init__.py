"""The assets. `table.py` lists them with what each needs, and a module for each stage does their work."""
