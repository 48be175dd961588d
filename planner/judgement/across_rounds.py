"""Loss too slight for one round to show, found by pooling the evidence of many.

Judging the same pool again and again would sooner or later turn chance into a fault. So the
pool only names suspects. Each then faces a sequential test on packets sent afterwards, which
confirms it, keeps it reported while single rounds miss it, and notices its repair.
"""

import math
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from planner.judgement.background import fit_background
from planner.judgement.evidence import Evidence
from planner.judgement.judge import judge
from planner.judgement.result import Fault, ProbeReport, Result, status_of
from planner.judgement.sequential_test import SequentialTest
from planner.judgement.verdict import Verdict
from planner.measurements.counts import Counts
from planner.measurements.observations import Observation
from planner.measurements.probes import Outcome
from planner.network.parts import parts_of, with_their_links
from planner.network.topology import Topology
from planner.parameters import Parameters

BLOCK_ROUNDS = 5
"""The pool is judged, and moves on, this many rounds at a time."""
HEAVY_LOSS = 0.2
"""Every round sees this much by itself, and it would drown whatever else is on the same paths."""


class Pool:
    """The packets of the latest rounds, and a sequential test of each element that they accuse."""

    def __init__(
        self, topology: Topology, rounds: int, smallest_loss: float, known: Iterable[Fault] = ()
    ) -> None:
        """`known` faults count as confirmed, which carries open incidents across a restart."""
        self._topology = topology
        self._rounds = rounds
        self._smallest_loss = smallest_loss
        self._counts = Counts()
        self._rounds_added = 0
        self._background: float | None = None
        self._element_loss: Mapping[str, float] = {}
        self._tests = self._tests_of(known)
        for test in self._tests:
            test.confirm()

    def add(self, verdict: Verdict, parameters: Parameters) -> Result:
        """Take in a round that has a verdict, and return its result in the light of the rest."""
        if not self._rounds:
            return verdict.result
        self._topology, found = verdict.topology, verdict.result.faults
        self._release_what_was_learned(parameters)
        counted = self._usable(verdict)
        repeats = [t.fault for t in self._tests_of(found) if self._is_misplaced(t, found, counted)]
        faults = [fault for fault in found if fault not in repeats]
        self._continue_tests(counted, faults, parameters)
        self._begin_tests(faults, verdict.observations)
        self._count(counted, parameters)
        faults += self._standing(_names_in(fault for fault in faults if fault.loss))
        return replace(verdict.result, status=status_of([*found, *faults]), faults=tuple(faults))

    def reports_on(self, fault: Fault, verdict: Verdict, most: int) -> tuple[ProbeReport, ...]:
        """The probes that show a fault best: the round's own, or the pool's if those lost more."""
        pooled = self._counts.observations() if fault.is_partial else []
        sources = verdict, Verdict(verdict.topology, verdict.result, pooled)
        plainer = max(sources, key=lambda each: sum(seen.lost for seen in each.failed_by(fault)))
        return plainer.reports_on(fault, most)

    def _release_what_was_learned(self, parameters: Parameters) -> None:
        """End the tests of slight losses that calibration has just taken for normal."""
        earlier, self._element_loss = self._element_loss, parameters.element_loss
        risen = {
            name
            for name, loss in parameters.element_loss.items()
            if loss - earlier.get(name, parameters.background_loss) > self._smallest_loss / 8
        }
        self._tests = [
            test
            for test in self._tests
            if test.fault.proven_loss >= self._smallest_loss
            or risen.isdisjoint(with_their_links(test.fault.names, self._topology))
        ]

    def _usable(self, verdict: Verdict) -> list[Observation]:
        """The round's counted probes that met neither a heavy loss nor a node that limits them."""
        harmless = (each.name for each in verdict.result.harmless if each.signal == "delivery")
        quiet = {*verdict.result.not_answering, *harmless}
        heavy = _names_in(fault for fault in verdict.result.faults if _is_heavy(fault))
        dependable = (seen for seen in verdict.observations if seen.is_dependable and not seen.stop)
        counted = [seen for seen in dependable if seen.target not in quiet]
        return _avoiding(counted, parts_of(self._topology, heavy))

    def _count(self, observations: Sequence[Observation], parameters: Parameters) -> None:
        """Add a round's packets to the pool, and judge that if they complete a block."""
        block = self._rounds_added // BLOCK_ROUNDS
        for seen in observations:
            self._counts.restart_if_moved(seen)
            self._counts.add(seen, Outcome(seen.answered, seen.lost, at=block))
        self._rounds_added += 1
        if self._rounds_added % BLOCK_ROUNDS == 0:
            pooled = self._counts.observations()
            faults = judge(self._topology, pooled, parameters, self._smallest_loss).faults
            self._begin_tests(faults, pooled)
            self._counts.forget_before(block + 2 - math.ceil(self._rounds / BLOCK_ROUNDS))
            self._background = None

    def _standing(self, named: set[str]) -> list[Fault]:
        """The confirmed slight losses that a round crossed and did not name."""
        crossed = (test.fault for test in self._tests if test.confirmed and not test.idle_rounds)
        return [f for f in crossed if f.loss <= HEAVY_LOSS and named.isdisjoint(f.names)]

    def _tests_of(self, faults: Iterable[Fault]) -> list[SequentialTest]:
        """A fresh test of each fault that drops only a share."""
        tests = (SequentialTest.of(fault, self._topology) for fault in faults if fault.is_partial)
        return list(filter(None, tests))

    def _running_test(
        self, new: SequentialTest, faults: Sequence[Fault], observations: Sequence[Observation]
    ) -> SequentialTest | None:
        """The test that shares a candidate or, if the `faults` leave it out, its lost packets."""
        named = _names_in(faults)
        same = (test for test in self._tests if test.fault.names & new.fault.names)
        left_out = (test for test in self._tests if named.isdisjoint(test.fault.names))
        rivals = (test for test in left_out if test.is_rival_of(new, observations))
        return next(same, None) or next(rivals, None)

    def _is_misplaced(
        self, new: SequentialTest, faults: Sequence[Fault], observations: Sequence[Observation]
    ) -> bool:
        """Whether a round has only put a confirmed loss on a neighbour, as few packets can."""
        known = self._running_test(new, faults, observations)
        return bool(known and known.confirmed and known.fault.names.isdisjoint(new.fault.names))

    def _begin_tests(self, faults: Sequence[Fault], observations: Sequence[Observation]) -> None:
        for new in self._tests_of(faults):
            new.support = sum(seen.lost for seen in observations if seen.crosses(new.parts))
            if known := self._running_test(new, faults, observations):
                known.revise(new)
            else:
                self._tests.append(new)
                self._counts.forget_across(new.parts)  # Packets from before would dilute it.

    def _continue_tests(
        self, observations: Sequence[Observation], found: Sequence[Fault], parameters: Parameters
    ) -> None:
        proven = _names_in(fault for fault in found if fault.is_partial)
        for test in list(self._tests):
            if proven & test.fault.names:
                test.confirm()
                continue
            across = [seen for seen in observations if seen.crosses(test.parts)]
            others = [each.cause for each in self._tests if each.confirmed and each is not test]
            # These flows have been seen to meet the suspect, so none of them escapes it.
            evidence = Evidence(self._topology, across, replace(parameters, escape=0))
            test.weigh(
                evidence, self._pooled_background(parameters), others, self._smallest_loss / 2
            )
            if test.is_over or test.idle_rounds > self._rounds:
                self._tests.remove(test)
                self._counts.forget_across(test.parts)  # Its lost packets would accuse it again.

    def _pooled_background(self, parameters: Parameters) -> float:
        """The background of the pooled packets that met no suspect, fitted once for each block."""
        if self._background is None:
            suspected = {part for test in self._tests for part in test.parts}
            clear = _avoiding(self._counts.observations(), suspected)
            self._background = fit_background(Evidence(self._topology, clear, parameters))
        return self._background


def _is_heavy(fault: Fault) -> bool:
    return fault.loss > HEAVY_LOSS and not fault.spares_others


def _names_in(faults: Iterable[Fault]) -> set[str]:
    return {name for fault in faults for name in fault.names}


def _avoiding(observations: list[Observation], parts: set[str]) -> list[Observation]:
    return [seen for seen in observations if not seen.crosses(parts)] if parts else observations
