"""Is each step a legal rounding of the equations, given the backend's own previous step?

docs/judge.md derives the bounds.
"""

from snnref.judge.trace import judge_trace
from snnref.judge.verdict import Judgement, Violation

__all__ = ["Judgement", "Violation", "judge_trace"]
