"""Scores a verdict by the simulator's true paths, and never by the planner's beliefs.

Outcomes
    right    Each fault that could be seen is among the candidates of one reported fault, there is
             no other fault, and each candidate is inseparable from the truth. With nothing to
             see, the status is healthy. A block, a loop, a delay or an MTU needs its mode.
             Loss, direction, and whether a loss is total are not scored.
    wrong    A reported fault has no staged one among its candidates, or the status is healthy
             over a fault that could be seen, or the round crashed.
    unknown  There is no verdict.
    missed   Some of the faults that could be seen are reported, but not all.
    wide     A candidate could have been ruled out, or one fault is reported as several.

The probes that count
    They are all that any prober at the station could get answered in that network, with its habits
    and its other faults: to every address that the operator gave or that traces show or showed,
    on several flows of ICMP and of TCP (or the host's own probe), and with every hop limit. Steered
    ones count with privileges, where routers honour them and the operator gave a topology; with
    targets alone, nobody has agreed to source routing. Hops that send only an error or two a second
    cannot measure a partial loss within a round, so their errors count for dead elements alone.

Could be seen
    A lossy element could be seen if such a probe crosses it. A dead one could be seen if it costs
    a probe its answer, and no habit would look the same: that probe was answered in the earlier
    run, or its addressee answers others like it, or nothing reaches a node that the operator gave.
    Any other fault is excused, and reporting it is fine too. That covers one that is behind a dead
    element, one that nothing crosses, and one that only cuts off optional hosts. It also covers
    one that routing has left while every known address still answers, since a changed path alone
    is the same as a changed cost.

    A delay or an MTU could be seen if probes cross it to a host, or to more than one node, since
    one router may just be slow or refuse large probes. A steady delay also needs an earlier run on
    the same way, and an MTU no narrower one on it. A block or a loop could be seen if it closes a
    way to an address that the operator gave.

Inseparable
    Elements are inseparable if the same such probes cross them, a link in either direction or in
    both. For a dead element, that means that the rival is crossed by every probe that the fault
    costs its answer, and by none that is answered. With targets alone and no earlier run, nobody
    can miss a hop that was never seen, so its silence separates nothing. Several faults count as
    one if one candidate is inseparable from them together. Lossy ones must also be in a row, or
    about equally lossy.

    A router that stops packets in silence is inseparable from those between the last that they are
    heard at and the next that other packets are heard at. Where nobody knows the way, it may also
    be called down.

    No probe shows which equal-cost path an answer took, nor which of two silent routers passed it
    on. So a rival is also inseparable if other hashes would make it hit just the probes that the
    fault hits, at odds of 1 in 20 or better beside the truth's.

Candidates that stand for several elements
    In a traced map a link stands for all between two hops, `silent after X` for the router there,
    and `unmapped after X` for all beyond. A `subnet` stands for the switches and links between a
    router and its hosts in the prefix, `way back from X` for what only the answers from X and
    beyond cross, and a `group` for its members. Such a candidate holds every fault in its set, and
    is too wide only if none of the set is inseparable from the truth, nor a group or a subnet as
    a whole. `unmapped after X` is also too wide if a later hop answers, or else "somewhere after
    the station" would always be right.
"""

from itertools import combinations
from typing import NamedTuple

from tests.generated.meanings import Meanings
from tests.generated.modes import mode_of
from tests.generated.truth import Truth

OUTCOMES = ("right", "wrong", "unknown", "missed", "wide")


class Score(NamedTuple):
    outcome: str
    reason: str = ""
    visible: tuple = ()
    """The staged faults that could be seen."""
    candidates: tuple[tuple[float, bool], ...] = ()
    """Each candidate's probability, and whether it holds a staged fault."""


def score(case, report):
    """How right a `Report` is about a case."""
    truth = Truth(case)
    meaning = Meanings(truth)
    readings = [
        _Reading(truth, fault.mode, [(each.name, meaning(each)) for each in fault.candidates])
        for fault in report.faults
    ]
    staged = set().union(*map(truth.blamed_for, case.faults))
    candidates = tuple(
        (candidate.probability, not staged.isdisjoint(meant.elements))
        for fault, reading in zip(report.faults, readings, strict=True)
        for candidate, (_, meant) in zip(fault.candidates, reading.candidates, strict=True)
    )
    return Score(*_outcome(report.status, readings, truth.visible), (*truth.visible,), candidates)


def _outcome(status, readings, visible):
    if false := [each for each in readings if not (each.held or each.explained)]:
        return "wrong", f"false fault {false[0].candidates[0][0]}"
    if status == "healthy" and visible:
        return "wrong", f"healthy over {visible[0].element}"
    if status == "unknown" or (status != "healthy" and not readings):
        return "unknown", ""
    if missed := _unaccounted(readings, visible):
        return "missed", f"no fault for {missed[0].element}"
    if not _each_has_its_own(readings):
        return "wide", "one fault as several"
    if separable := [name for each in readings for name in each.separable()]:
        return "wide", f"could rule out {', '.join(separable)}"
    return "right", ""


def _unaccounted(readings, visible):
    """The fewest faults that are left over when each reported one takes one of its accounts."""
    choices = [frozenset()]
    for reading in readings:
        choices = {taken | account for taken in choices for account in reading.accounts}
    best = max(choices, key=lambda taken: (len(taken), sorted(f.element for f in taken)))
    return [fault for fault in visible if fault not in best]


def _each_has_its_own(readings):
    """Whether every reported fault can be paired with a different staged one (Hall's condition)."""
    return all(
        len(set().union(*(each.held | each.explained for each in some))) >= len(some)
        for some in _subsets(readings[:4], smallest=2)
    )


class _Reading:
    """One reported fault, set against the truth."""

    def __init__(self, truth, mode, candidates):
        self._truth = truth
        self._staged = [
            fault for fault in truth.case.faults if _may_be_called(fault, mode, truth.case)
        ]
        self._visible = [fault for fault in truth.visible if fault in self._staged]
        self.candidates = candidates
        self.held = {f for _, meant in candidates for f in self._staged_in(meant)}
        """The staged faults among its candidates."""
        self._joint = [
            frozenset(faults)
            for faults in _subsets(self._visible, smallest=2)
            if any(self._explains(meant.elements, faults) for _, meant in candidates)
        ]
        self.explained = set().union(*self._joint)
        """The faults that it counts for as one."""
        self.accounts = [*self._joint, *(self._seen_in(meant) for _, meant in candidates)]
        """The sets of visible faults that it could be the report of."""

    def separable(self):
        """The candidates that probes could have ruled out. An excused fault may have any."""
        if not (seen := set().union(*self.accounts)):
            return []
        truths = [*self._joint, *([fault] for fault in seen)]
        staged = set().union(*map(self._truth.blamed_for, self.held))
        return [
            name
            for name, meant in self.candidates
            if staged.isdisjoint(meant.pointed)
            if not any(self._explains(meant.pointed, faults) for faults in truths)
            if not (
                meant.is_joint
                and any(self._truth.are_inseparable(meant.pointed, f) for f in truths)
            )
        ]

    def _staged_in(self, meant):
        return [f for f in self._staged if not self._truth.blamed_for(f).isdisjoint(meant.elements)]

    def _seen_in(self, meant):
        """The visible faults that a candidate holds, or whose inseparable hidden twins it does."""
        truth, held = self._truth, self._staged_in(meant)
        hidden = [fault.element for fault in held if fault not in truth.visible]
        return frozenset(f for f in self._visible if f in held or self._explains(hidden, [f]))

    def _explains(self, elements, faults):
        """Whether one of the elements looks like all these faults, or each has its look-alike."""
        is_inseparable = self._truth.is_inseparable
        if any(is_inseparable(element, faults) for element in elements):
            return True
        is_set = len(elements) > 1 and len(faults) > 1
        return is_set and all(self._explains(elements, [fault]) for fault in faults)


def _may_be_called(fault, mode, case):
    if fault.reason == "silent" and mode == "down":
        return not (case.written or case.history)
    return mode == mode_of(fault) or {mode, mode_of(fault)} == {"down", "lossy"}


def _subsets(items, smallest):
    return (some for size in range(smallest, len(items) + 1) for some in combinations(items, size))
