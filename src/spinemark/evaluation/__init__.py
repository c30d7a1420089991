"""Scoring a method on many labelled scans."""

from spinemark.evaluation.outcomes import Outcome, assess
from spinemark.evaluation.protocol import evaluate
from spinemark.evaluation.summary import summarise

__all__ = ["Outcome", "assess", "evaluate", "summarise"]
