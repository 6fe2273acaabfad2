"""Tasks about dates and lengths of time."""

import calendar
import math
import re
from datetime import datetime
from fractions import Fraction

from rltasks.sources.gym.parsing import number, whole
from rltasks.sources.gym.rule import GymItem, Rule, graded, reference, require
from rltasks.sources.gym.texts import same_word
from rltasks.task import Problem


def _repair_calendar(item: GymItem) -> None:
    facts = item.metadata
    if facts["task"] == "count_business_days":
        require(facts["start_date"][:4] == facts["end_date"][:4], "the end date is shown with the wrong year")
    if facts["task"] == "weekday_of_date_from_first_date":
        require(facts["delta_days"] < 60 or not calendar.isleap(facts["year"]), "the leap day is not mentioned")


def _state_date_order(item: GymItem) -> None:
    if re.search(r"\d\d/\d\d/\d", item.question):
        item.add_note("Dates are written month/day/year.")


def _state_calendar(item: GymItem) -> None:
    _state_date_order(item)
    if item.metadata.get("delta_days", 0) >= 59:  # the question names no year
        leap = calendar.isleap(item.metadata["year"])
        item.add_note("It is a leap year." if leap else "It is not a leap year.")


def _calendar(answer: str, problem: Problem) -> float:
    if not reference(problem).isdigit():
        return same_word(answer, problem)
    wanted, given = int(reference(problem)), number(re.sub(r"(?:st|nd|rd|th)$", "", answer))
    near = 0 < given < 2 * wanted and given.denominator == 1
    return graded(given == wanted, math.exp(-5 * abs(given - wanted) / wanted) if near else 0)


def _repair_interval(item: GymItem) -> None:
    facts, config = item.metadata, item.dataset.config
    require("(%A) " not in facts["format"], "the reference ignores the times of day")
    span = datetime.fromisoformat(facts["end_time"]) - datetime.fromisoformat(facts["start_time"])
    require(span.days >= 0, "it ends before it starts")
    if facts["task_type"] == "time_ms":  # upstream truncates a float, and is often a millisecond short
        item.answer = f"{item.answer[:-3]}{span.microseconds // 1000:03d}"
    by_clock = facts["task_type"].startswith("time")
    item.data = {"scale": config.max_time_difference_seconds if by_clock else config.max_date_difference_days * 86400}


def _reword_interval(item: GymItem) -> None:
    start, end = (datetime.fromisoformat(item.metadata[name]) for name in ("start_time", "end_time"))
    whole_minutes = start.second == end.second
    require(whole_minutes or "SS" in item.metadata["expected_format"], "the answer has no place for the seconds")
    _state_date_order(item)


def _seconds(text: str) -> Fraction:
    clock = r"(?:(\d{1,9}):([0-5]\d)(?::([0-5]\d(?:\.\d{1,9})?))?)?"
    parts = whole(rf"(?=\d)(?:(\d{{1,9}}) ?days?,? *)?{clock}", text)
    return sum((Fraction(part or 0) * unit for part, unit in zip(parts, (86400, 3600, 60, 1), strict=True)), Fraction())


def _interval(answer: str, problem: Problem) -> float:
    if (wanted := reference(problem)).endswith("days"):
        given = number(answer.lower().removesuffix("days").removesuffix("day")) * 86400
    else:
        given = _seconds(answer)
    error = abs(given - _seconds(wanted))
    return graded(not error, 1 - error / max(problem.data["scale"], 1) if given > 0 else 0)


RULES = {
    "calendar_arithmetic": Rule(_calendar, _repair_calendar, reword=_state_calendar),
    "time_intervals": Rule(_interval, _repair_interval, reword=_reword_interval),
}
