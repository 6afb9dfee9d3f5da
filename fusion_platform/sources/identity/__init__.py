"""Which sample and patient a row or a file belongs to."""
