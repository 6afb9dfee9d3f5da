"""Users' text files and workbooks, to tables."""
