"""Faults that spare delivery: those of the signals `delay` and `size`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from planner.judgement.causes import Cause
from planner.judgement.result import Fault
from planner.measurements.coverage import LIKELY
from planner.measurements.observations import Observation

if TYPE_CHECKING:
    from planner.judgement.evidence import Evidence
    from planner.judgement.suspect import Suspect


class Degradation(NamedTuple):
    """What the check of one signal has found."""

    faults: Sequence[Fault] = ()
    harmless: Sequence[Cause] = ()
    observations: Sequence[Observation] = ()
    """Those that the faults rest on."""


def degraded_by(suspect: "Suspect", evidence: "Evidence") -> Fault:
    """The suspect as a fault, whose size has yet to be measured."""
    from planner.judgement.candidates import candidates_of

    mode = suspect.likeliest.kind.mode
    assert mode
    return Fault(mode, 0.0, candidates_of(suspect, evidence), ())


def without_own_affairs(observations: Sequence[Observation]) -> list[Observation]:
    """The observations less the failures that do not carry on, as others pass all their way."""
    if not any(seen.lost for seen in observations):
        return list(observations)
    legs = {id(leg): leg for seen in observations if not seen.lost for leg in seen.legs}
    passed = {part for leg in legs.values() for part, chance in leg.items() if chance >= LIKELY}
    return [s for s in observations if not (s.lost and all(map(passed.issuperset, s.legs)))]


def with_degradations(faults: Sequence[Fault], degradations: Sequence[Fault]) -> list[Fault]:
    """All the faults. A full queue both drops and delays, and that is one lossy fault."""
    merged = list(faults)
    for fault in degradations:
        same = (i for i, each in enumerate(faults) if each.is_partial and each.names & fault.names)
        if fault.delay and (place := next(same, None)) is not None:
            merged[place] = replace(faults[place], delay=fault.delay, jitter=fault.jitter)
        else:
            merged.append(fault)
    return merged
