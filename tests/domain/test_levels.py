from decimal import Decimal

import pytest

from domain.errors import Refusal
from domain.levels import Features, Level, Levels
from domain.space import SpaceSettings, inherit, level_for

LEVELS = Levels(
    {
        name: Level(name, order, name, Decimal(1), Features(chat=name != "mute"))
        for order, name in enumerate(["low", "mid", "pro", "mute"])
    },
    default="mid",
)


@pytest.mark.parametrize(
    ("named", "space", "workspace", "expected"),
    [
        (None, {}, {}, "mid"),
        (None, {}, {"level": "low"}, "low"),
        (None, {"level": "pro"}, {"level": "low"}, "pro"),
        ("low", {"level": "pro"}, {}, "low"),
        ("pro", {"max_level": "mid"}, {}, "mid"),
        ("pro", {"max_level": "pro"}, {"max_level": "low"}, "low"),
        (None, {"max_level": "low"}, {"max_level": "pro"}, "low"),
        ("low", {}, {"max_level": "pro"}, "low"),
    ],
)
def test_the_level_of_a_request(named, space, workspace, expected):
    level = level_for("chat", LEVELS, named, SpaceSettings(**space), SpaceSettings(**workspace))
    assert level.id == expected


@pytest.mark.parametrize(
    ("named", "ceiling", "code"),
    [
        ("ultra", "low", "unknown_level"),
        ("pro", "gone", "unknown_level"),
        ("mute", None, "feature_disabled"),
    ],
)
def test_a_level_that_cannot_be_used_is_refused(named, ceiling, code):
    with pytest.raises(Refusal) as refused:
        level_for("chat", LEVELS, named, SpaceSettings(), SpaceSettings(max_level=ceiling))
    assert refused.value.failure.code == code


def test_a_space_inherits_field_by_field():
    space = SpaceSettings(language="ru", meeting_summary=False)
    workspace = SpaceSettings(language="en", meeting_summary=True, time_zone="Asia/Tokyo")
    expected = SpaceSettings(language="ru", meeting_summary=False, time_zone="Asia/Tokyo")
    assert inherit(space, workspace) == expected
