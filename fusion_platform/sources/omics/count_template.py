"""Reads a count file by the pattern of an earlier one, several times faster than parsing it.

Files counted against one annotation have the same text before the count on every line. So once the lines are found,
each count's place is known, and only its digits need reading.
"""

from dataclasses import dataclass

import numpy as np

_TAB, _NEWLINE = 9, 10
_WORD = 8
_LONGEST_ID = 64


@dataclass(frozen=True)
class CountTemplate:
    header: bytes
    offsets: np.ndarray
    """The byte offset of each line's count within its line."""
    ids: np.ndarray
    """Lines x 8-byte words: each line's id and the tab after it, with the other bytes zeroed by `id_mask`."""
    id_mask: np.ndarray
    before: np.ndarray
    """The 8 bytes before each line's count, as one integer."""

    @classmethod
    def of(cls, data: bytes, header_lines: int, rows: int, column: int) -> "CountTemplate | None":
        """The pattern of this file. None unless it is a plain table of `rows` lines with ids in the first column."""
        text = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(text == _NEWLINE)
        if len(ends) != header_lines + rows or not data.endswith(b"\n"):
            return None
        starts = np.concatenate([[0], ends[:-1] + 1])[header_lines:]
        tabs = np.flatnonzero(text == _TAB)
        first_tab = np.searchsorted(tabs, starts)
        if (np.searchsorted(tabs, ends[header_lines:]) - first_tab < column).any():
            return None
        id_lengths, offsets = tabs[first_tab] + 1 - starts, tabs[first_tab + column - 1] + 1 - starts
        if id_lengths.max() > _LONGEST_ID or offsets.min() < _WORD:
            return None
        width = -(-int(id_lengths.max()) // _WORD)
        mask = np.where(np.arange(width * _WORD) < id_lengths[:, None], 0xFF, 0).astype(np.uint8).view("<u8")
        before = _words_at(data, starts + offsets - _WORD, 1)[:, 0]
        return cls(data[: starts[0]], offsets, _words_at(data, starts, width) & mask, mask, before)

    def read(self, data: bytes) -> np.ndarray | None:
        """The counts, or None if the file departs from the pattern in any way."""
        if not (data.startswith(self.header) and data.endswith(b"\n")):
            return None
        # Newlines are quicker to find in a bit mask. Lines exceed 8 bytes, so a mask byte holds at most one.
        bits = np.packbits(np.frombuffer(data, np.uint8, offset=len(self.header)) == _NEWLINE, bitorder="little")
        found = np.flatnonzero(bits != 0)
        ends = bits[found]
        if len(found) != len(self.offsets) or (np.bitwise_count(ends) > 1).any():
            return None
        starts = np.concatenate([[-1], (found * 8 + np.bitwise_count(ends - 1))[:-1]]) + (len(self.header) + 1)
        ids = _words_at(data, starts, self.ids.shape[1])
        if not np.array_equal(np.bitwise_and(ids, self.id_mask, out=ids), self.ids):
            return None
        positions = starts + self.offsets
        before, counts = _words_at(data, positions - _WORD, 2).T.copy()
        return _whole_numbers(counts, data, positions) if np.array_equal(before, self.before) else None


def _words_at(data: bytes, positions: np.ndarray, width: int) -> np.ndarray:
    """Positions x `width` 8-byte integers, read from each position on. Bytes past the end are zero."""
    size = width * _WORD
    data = data if len(data) >= size else data.ljust(size, b"\0")
    windows = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))
    words = windows[np.minimum(positions, len(windows) - 1)]
    for row in np.flatnonzero(positions >= len(windows)):
        words[row] = data[positions[row] :].ljust(size, b"\0")
    return words.view("<u8").reshape(-1, width)


def _whole_numbers(words: np.ndarray, data: bytes, positions: np.ndarray) -> np.ndarray | None:
    """Parse the integer that starts each 8-byte word, using bitwise arithmetic. None if any is not an integer."""
    ends = ~words & np.uint64(0x1010101010101010)  # digits have this bit; tabs, newlines and points do not
    bits = np.bitwise_count((ends - np.uint64(1)) & ~ends).astype(np.uint64) & ~np.uint64(7)
    terminator = (words >> bits) & np.uint64(0xFF)
    digits = (words ^ np.uint64(0x3030303030303030)) << (np.uint64(64) - bits)
    is_digits = ((digits + np.uint64(0x7676767676767676)) | digits) & np.uint64(0x8080808080808080) == 0
    is_plain = is_digits & (bits > 0) & ((terminator == _TAB) | (terminator == _NEWLINE))
    for shift, mask, scale in ((8, 0x00FF00FF00FF00FF, 10), (16, 0x0000FFFF0000FFFF, 100), (32, 0xFFFFFFFF, 10_000)):
        digits = (digits * np.uint64(scale) + (digits >> np.uint64(shift))) & np.uint64(mask)
    counts = digits.astype(np.float64)
    for row in np.flatnonzero(~is_plain):  # the few of eight digits or more
        cell = data[positions[row] : positions[row] + 20].replace(b"\n", b"\t").partition(b"\t")[0]
        if not cell.isdigit() or len(cell) == 20:
            return None
        counts[row] = int(cell)
    return counts
