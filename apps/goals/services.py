"""Validate and save goals."""

from django.db import IntegrityError, transaction

from apps.goals.models import Goal
from apps.sites.models import MAX_NAME_LENGTH
from apps.sites.validators import clean_name
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.segments.steps import format_steps, parse_steps


def normalize_steps(text: str) -> str:
    """Return the canonical form of the steps in `text`, which are separated by line breaks or ROUTE_SEPARATOR."""
    return format_steps(parse_steps(ROUTE_SEPARATOR.join(filter(None, map(str.strip, text.splitlines())))))


def save_goal(goal: Goal, name: str, steps: str) -> Goal:
    """Validate `name` and `steps`, and save them in `goal`. An empty `name` defaults to the steps."""
    goal.steps = normalize_steps(steps)
    goal.name = clean_name(name.strip() or goal.steps[-MAX_NAME_LENGTH:], object_type="goal")
    if goal.pk is None and goal.site.goals.count() >= limits.MAX_GOALS:
        raise UserError(f"A site can have {limits.MAX_GOALS} goals. Delete one first.")
    try:
        with transaction.atomic():
            goal.save()
    except IntegrityError:
        raise UserError(f"There is already a goal named “{goal.name}”. Choose another name.") from None
    return goal
