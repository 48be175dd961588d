"""Failed probes sent again slowly, which shows whether a policer caused their loss."""

from collections import Counter

from msgspec.structs import replace

from planner.judgement.causes import ADDRESSED_BRISKLY
from planner.judgement.explanation import BestExplanation
from planner.judgement.suspect import Suspect
from planner.judgement.thresholds import OUR_OWN_PACE, SAME_AT_ANY_PACE
from planner.measurements.observations import Observation
from planner.measurements.probes import Probe
from planner.network.topology import Topology
from planner.selection.first_plan import Planned
from planner.selection.sizing import packets_for

MAX_GENTLE_LOOKS = 4


class PaceChecks:
    """The checks of one attempt at a verdict."""

    def __init__(self, detect_loss: float) -> None:
        self._detect_loss = detect_loss
        self._looks: Counter[str] = Counter()
        self._shared_losses: dict[Probe, list[Observation]] = {}
        """For each probe that was sent gently, all the failures that it stands for."""

    def due(
        self, suspect: Suspect, explanation: BestExplanation, *, has_lasted: bool
    ) -> list[list[Observation]]:
        """The failed probes to send gently, each first among the failures that it stands for.

        One shows whether the whole loss follows the pace. Another is to the nearest router, whose
        own rate limit would move the blame toward the station.
        """
        is_proven = (has_lasted and suspect.is_likely) or suspect.fault_log_odds >= suspect.needed
        failures = explanation.failures(suspect)
        failed = list(filter(ADDRESSED_BRISKLY.include, failures))
        limited = [seen for seen in failed if seen.target == suspect.may_be_policing]
        if not (limited or (is_proven and failed and suspect.likeliest.loss < 1)):
            return []
        by_pace = explanation.pace_log_odds
        seen = max(limited or failed, key=lambda each: (each.probe in by_pace, each.answered > 0))
        checks = [[seen, *failures]] if self._is_open(seen, by_pace, bool(limited)) else []
        nearest = _to_nearest_router(failed, explanation.evidence.topology)
        if nearest and nearest.target != seen.target and self._is_open(nearest, by_pace, False):
            checks.append([nearest])
        return checks

    def gently(self, failures: list[Observation]) -> Planned:
        """One more look at the first of these, which is due."""
        seen = failures[0]
        self._looks[seen.target] += 1
        self._shared_losses.setdefault(seen.probe, failures)
        packets = 2 * packets_for(seen.lost / seen.sent, self._detect_loss)
        return Planned(replace(seen, gentle=True), packets)

    def behind_a_policer(self, explanation: BestExplanation) -> list[Observation]:
        """The probes to several nodes whose losses have vanished at a gentler pace."""
        vanished = [
            failed
            for probe, failed in self._shared_losses.items()
            if explanation.pace_log_odds.get(probe, 0) < -OUR_OWN_PACE
        ]
        shared = [failed for failed in vanished if len({seen.target for seen in failed}) > 1]
        # Many routers limit their own answers, and few hosts do.
        may_route = explanation.evidence.topology.may_route
        of_hosts = [failed for failed in vanished if not may_route(failed[0].target)]
        # Beside a real loss, a policer would spoil the counts that have to place it.
        has_loss = any(s.is_confirmed and s.likeliest.loss < 1 for s in explanation.suspects)
        if not shared and len(of_hosts) + has_loss > 1:
            shared = of_hosts
        return [seen for failed in shared for seen in failed]

    def _is_open(self, seen: Observation, by_pace: dict[Probe, float], is_limited: bool) -> bool:
        odds = by_pace.get(seen.probe, 0)
        is_settled = odds < -OUR_OWN_PACE or (odds > SAME_AT_ANY_PACE and not is_limited)
        return not is_settled and self._looks[seen.target] < MAX_GENTLE_LOOKS


def _to_nearest_router(failed: list[Observation], topology: Topology) -> Observation | None:
    """The ping with the shortest way among these, if it is a router's to answer."""
    pings = (seen for seen in failed if seen.kind == "ping" and seen.answered)
    nearest = min(pings, key=lambda seen: (len(seen.elements), -seen.sent), default=None)
    return nearest if nearest and topology.may_route(nearest.target) else None
