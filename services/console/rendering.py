"""The templates, with each language's words and its way to write numbers and dates."""

import io
from datetime import UTC, date, datetime
from functools import cache, partial
from pathlib import Path

import jinja2
from babel import dates, numbers
from babel.messages import mofile, pofile
from babel.support import NullTranslations, Translations

from domain.dialogue.turns import as_data
from services.console.api import url
from services.console.markdown import as_html
from services.contracts.tokens import LEDGER_READERS, OVERSEERS
from services.settings.sample import SAMPLE_WORKSPACE

LANGUAGES = ("en", "ru")
HERE = Path(__file__).parent


@cache
def templates(language: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.install_gettext_translations(_words(language), newstyle=True)  # type: ignore[attr-defined]
    environment.globals |= {"language": language, "url": url, "SAMPLE": SAMPLE_WORKSPACE}
    environment.globals |= {"OVERSEERS": OVERSEERS, "LEDGER_READERS": LEDGER_READERS}
    environment.filters |= {
        "number": partial(_number, language),
        "compact": partial(numbers.format_compact_decimal, locale=language, fraction_digits=1),
        "day": partial(_day, language),
        "moment": partial(_moment, language),
        "clock": _clock,
        "markdown": as_html,
        "text": lambda value: value if isinstance(value, str) else as_data(value),
    }
    return environment


def _words(language: str) -> NullTranslations:
    if language == LANGUAGES[0]:
        return NullTranslations()
    with (HERE / f"{language}.po").open("rb") as source:
        mofile.write_mo(compiled := io.BytesIO(), pofile.read_po(source, language))
    return Translations(io.BytesIO(compiled.getvalue()))


def _number(language: str, value: float, pattern: str = "#,##0.######") -> str:
    return numbers.format_decimal(value, pattern, language)


def _day(language: str, day: datetime | str) -> str:
    given = date.fromisoformat(day) if isinstance(day, str) else day.astimezone(UTC)
    return dates.format_date(given, locale=language)


def _moment(language: str, moment: datetime) -> str:
    return f"{_day(language, moment)}, {moment.astimezone(UTC):%H:%M:%S}"


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}".removeprefix("0:")
