"""Loads the prompts, and refuses a replacement that would not do what its author meant."""

from collections.abc import Iterator
from pathlib import Path
from string import Template

from domain.dialogue.turns import Templates
from domain.errors import SetupError
from services.settings.environment import PACKAGE_ROOT

_OPTIONAL = {"today", "words"}  # the other placeholders bring what the prompt is there for


def load_templates(config_path: Path | None) -> Templates:
    """The packaged prompts, each replaced by its namesake in `prompts/` beside the config file."""
    templates = {path.stem: _read(path) for path in _files(PACKAGE_ROOT / "config")}
    replacements = {}
    for path in _files(config_path.parent) if config_path else ():
        if (name := path.name.lower().removesuffix(".md")) not in templates:
            known = ", ".join(f"{each}.md" for each in templates)
            raise SetupError(f"{path}: no such prompt; expected one of {known}.")
        replacements[name] = _read(path)
        for mistake in _mistakes(name, replacements[name], templates[name]):
            raise SetupError(f"{path}: {mistake}.")
    return templates | replacements


def _files(folder: Path) -> list[Path]:
    """With `system.md.txt`, as Notepad names it, so that it is not passed over in silence."""
    visible = sorted((folder / "prompts").glob("[!.]*"))
    return [path for path in visible if path.name.lower().endswith((".md", ".md.txt"))]


def _read(path: Path) -> Template:
    try:
        return Template(path.read_text("utf-8-sig").strip())
    except OSError, UnicodeDecodeError:
        raise SetupError(f"{path}: expected a readable file of UTF-8 text.") from None


def _mistakes(name: str, given: Template, packaged: Template) -> Iterator[str]:
    if not given.template:
        yield "it is empty; expected some text, or no such file"
    if name.endswith((".en", ".ru")):  # words for the user, which go out as they are
        return
    known, used = packaged.get_identifiers(), given.get_identifiers()
    for each in used:
        if each not in known:
            expected = "".join(f"${other} or " for other in known)
            yield f"nothing fills ${each}; expected {expected}$$ for a dollar sign"
    for each in known:
        if each not in used and (each not in _OPTIONAL or f"{{{each}}}" in given.template):
            yield f"expected ${each} in it"
