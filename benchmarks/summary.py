"""The table with which `benchmarks.interfaces` ends, in Markdown."""

from benchmarks.timing import duration


def markdown(studies):
    """A row for each measurement that has a target, and a column for each study. `studies` gives each one's rows."""
    studies, measured = {name: rows for name, rows in studies.items() if any(map(_target, rows))}, {}
    for name, rows in studies.items():
        for row in filter(_target, rows):
            same = measured.setdefault((row.what, row.interface), {})
            assert name not in same, f"two measurements of {name} are called {row.what!r}"
            same[name] = row
    lines = [
        ["What", "Through", *map(str.capitalize, studies), "Target"],
        ["---", "---", *["---:"] * len(studies), "---"],
    ]
    for (what, interface), rows in measured.items():
        usual = _target(next(iter(rows.values())))
        others = [f"{name} {_target(row)}" for name, row in rows.items() if _target(row) != usual]
        cells = [_verdict(rows[name]) if name in rows else "" for name in studies]
        lines.append([what[0].upper() + what[1:], interface, *cells, "; ".join([usual, *others])])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _aim(row):
    """The least ratio that meets the target: twice the peer's speed, or as fast for a read or a REST request."""
    is_read = row.interface == "SQL" or (row.interface == "Python" and row.what.startswith(("read", "count")))
    return row.aim or (1 if is_read or row.interface == "REST" else 2)


def _target(row):
    return f"{_aim(row):g}x" if row.ratio else f"{row.most_seconds:g} s" if row.most_seconds else None


def _verdict(row):
    if not row.ratio:
        return f"{duration(row.seconds)}, {'met' if row.seconds <= row.most_seconds else '**missed**'}"
    # Rounded down, so that a miss never reads as the target.
    digits = 2 if row.ratio < 1 else 1 if row.ratio < 10 else 0
    shown = int(row.ratio * 10**digits) / 10**digits
    return f"{shown:.{digits}f}x, {'met' if row.ratio >= _aim(row) else '**missed**'}"
