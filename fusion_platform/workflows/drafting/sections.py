"""The parts of a draft, and its text. Users' names are values or comments in it, and never TOML."""

import os
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

QUESTION = "QUESTION:"
_WIDTH = 118
_NEAR = 2
"""A path is relative if it leads up through no more folders than this."""


@dataclass(frozen=True)
class Question:
    text: str
    answer: dict[str, Any]
    """Settings that may answer it, which are shown as comments."""


@dataclass
class Section:
    """One table of the study file."""

    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    is_used: bool = True
    """If not, all of it is written as comments."""

    def ask(self, text: str, **answer: Any) -> None:
        self.questions.append(Question(text, answer))

    def leave_out(self, question: str) -> None:
        self.is_used = False
        self.ask(question)

    def text(self, heading: str | None, beside: Path) -> str:
        """As TOML for a study file in the folder `beside`."""
        lines = [line for note in self.notes for line in comment(note)]
        own = [*([f"[{heading}]"] if heading else []), *_settings(self.settings, beside)]
        asked = []
        for question in self.questions:
            asked += comment(f"{QUESTION} {question.text}") + [
                f"# {line}" for line in _settings(question.answer, beside)
            ]
        if self.is_used:
            return "\n".join(lines + own + asked)
        return "\n".join(lines + asked + [f"# {line}" for line in own])


def comment(text: str) -> list[str]:
    """The lines of a comment. A line break in a file's name or a heading would end it, so such letters are escaped."""
    visible = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    wrapped = textwrap.wrap(visible, _WIDTH, break_long_words=False, break_on_hyphens=False, subsequent_indent="  ")
    return [f"# {line}" for line in wrapped]


def _settings(settings: dict[str, Any], beside: Path) -> list[str]:
    return [f"{key} = {_value(value, beside)}" for key, value in settings.items()]


def _value(value: Any, beside: Path) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_value(item, beside) for item in value)}]"
    if isinstance(value, Path):
        relative = Path(os.path.relpath(value, beside))
        is_near = relative.parts.count("..") <= _NEAR and not relative.as_posix().startswith(("~", " "))
        value = (relative if is_near else value).as_posix()
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")
