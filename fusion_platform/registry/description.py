"""The model card, as a version's description in MLflow."""

import re

from fusion_platform.core.text_tables import table_lines

LONGEST = 5000
_TABLE = re.compile(r"^(?:\|.*\|\n)+", re.MULTILINE)
_REST = "\n\nThe rest is in the model's `MODEL_CARD.md`.\n"


def description(card: str) -> str:
    """MLflow draws a table with no lines or spaces between its cells, so tables become aligned text."""
    text = _TABLE.sub(lambda table: _aligned(table[0]), card)
    if len(text) <= LONGEST:
        return text
    start = text[: LONGEST - len(_REST)]
    if start.count("```") % 2:  # within a table
        start = start.rpartition("```")[0]
    return start.rstrip() + _REST


def _aligned(table: str) -> str:
    cells = [[cell.strip(" *") for cell in line.strip("|").split("|")] for line in table.splitlines()]
    heading, body = cells[0], cells[2:]
    if not body or any(len(row) != len(heading) for row in body):  # a user's note may hold anything
        return table
    first, *rest = lines = table_lines(heading, body)
    return "\n".join(["```", first, "-" * max(map(len, lines)), *rest, "```\n"])
