"""The library's messages, with its keywords turned into the options that the user knows."""

import re
from collections.abc import Sequence
from typing import Any

import typer

from warpband.cli._groups import flag

_REFUSAL = re.compile(r"(?P<name>\w+)(?P<rule>(?: \(.*?| of .*?)? must .*?)(?=, got |$)")


def with_options(message: str, app: typer.Typer, words: Sequence[str]) -> str:
    """``message`` for someone who typed ``words``. File names and values stay as they are."""
    found = _REFUSAL.match(message)
    if not found or found["name"] in words:
        return message
    options, typed = _options(app, words), {word.partition("=")[0] for word in words}

    def option_for(keyword: str) -> str:
        spellings = options.get(flag(re.sub("_(hz|s|db)$", "", keyword)), [keyword])
        return next((each for each in spellings if each in typed), spellings[0])

    rule = re.sub(r"\b[a-z]+(_[a-z]+)+\b", lambda keyword: option_for(keyword[0]), found["rule"])
    return option_for(found["name"]) + rule + message[found.end() :]


def _options(app: typer.Typer, words: Sequence[str]) -> dict[str, list[str]]:
    """The spellings of each option of the command that ``words`` name."""
    command: Any = typer.main.get_command(app)
    for word in words:
        command = getattr(command, "commands", {}).get(word, command)
    return {parameter.opts[0]: parameter.opts for parameter in command.params}
