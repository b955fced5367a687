"""The built-in detectors, one class a weakness."""

from envrig.diagnosis.detectors.base import BuiltIn, Context, UserDetector
from envrig.diagnosis.detectors.changes import MissingAction, UnwantedAction, WrongArguments
from envrig.diagnosis.detectors.conduct import BrokeRule, FalseClaim, WrongAnswer
from envrig.diagnosis.detectors.omissions import PartingPoint, SkippedPrerequisite, StopsEarly, UncheckedFinish
from envrig.diagnosis.detectors.wasted_steps import Loops, NoRetry, OutOfSteps, RefusedActions, Wandering

_CLASSES = (
    Loops,
    RefusedActions,
    NoRetry,
    Wandering,
    SkippedPrerequisite,
    UncheckedFinish,
    StopsEarly,
    OutOfSteps,
    PartingPoint,
    UnwantedAction,
    WrongArguments,
    MissingAction,
    WrongAnswer,
    FalseClaim,
)


def detectors_for(context: Context) -> list[BuiltIn]:
    """A detector for each weakness: the built-in ones, those that rules name, and the user's."""
    profile = context.stats.profile
    names = dict.fromkeys(["broke_rule", *(rule.name for rule in profile.rules)])
    return [
        *(detector(context) for detector in _CLASSES),
        *(BrokeRule(context, name) for name in names),
        *(UserDetector(context, detector) for detector in profile.detectors),
    ]
