"""The usual delay of each of a round's probes, where its route is still the same."""

from collections.abc import Iterable

from msgspec.structs import replace

from planner.measurements.observations import Journey
from planner.measurements.round_trips import RttSummary
from planner.paths.estimate import Paths
from planner.paths.hop_facts import UNTRACED
from planner.paths.usual_delay import UsualDelay


class DelayHistory:
    """The memory's usual delays, less those of the probes that now go another way."""

    def __init__(self, paths: Paths, *, has_outage: bool) -> None:
        self._paths, self._usual, self._has_outage = paths, paths.memory.delays, has_outage
        mains = map(paths.journey, paths.flows.main.values()) if self._usual else ()
        self._rerouted = {each.target for each in mains if not self._keeps_its_route(each)}

    def usual(self, journey: Journey) -> UsualDelay | None:
        """None if the probe is new, or if its route may have changed anywhere."""
        # When a branch goes, routers hash all flows anew, and no trace shows that of answers.
        return None if self._has_outage and not journey.has_one_path else self._known(journey)

    def after(self, journey: Journey, seen: RttSummary, smallest: float, now: float) -> UsualDelay:
        """A probe's usual delay once these round trips are part of its past."""
        hops, last_hop = self._route(journey)
        if usual := self._known(journey):
            usual = usual.after(seen, smallest, now)
            return replace(usual, hops=hops or usual.hops, last_hop=last_hop or usual.last_hop)
        if seen.varies_by(smallest):
            return UsualDelay(seen.least, hops, last_hop).after(seen, smallest, now)
        return UsualDelay(round(seen.median, 6), hops, last_hop)

    def with_round(
        self, round_trips: Iterable[tuple[Journey, RttSummary]], smallest: float, now: float
    ) -> dict[str, UsualDelay]:
        """All usual delays after a round. A probe that it did not time keeps its own."""
        known = self._paths.topology.owner_of
        kept = {key: usual for key, usual in self._usual.items() if address_in(key) in known}
        # Any flow may be moved to the longest of equal-cost branches, so that one is the usual.
        quickest_first = sorted(round_trips, key=lambda each: each[1].median)
        slowest = {self._key(journey): (journey, seen) for journey, seen in quickest_first}
        return kept | {key: self.after(*each, smallest, now) for key, each in slowest.items()}

    def _known(self, journey: Journey) -> UsualDelay | None:
        usual = self._usual.get(self._key(journey))
        is_moved = self._rerouted and journey.crosses(self._rerouted)
        return usual if usual and not is_moved and self._keeps_its_route(journey) else None

    def _key(self, journey: Journey) -> str:
        if journey.probe.ttl:
            return f"{next(self._paths.topology.addresses_of(journey.target), '')} expired"
        return " ".join((journey.probe.target, *journey.probe.via))

    def _route(self, journey: Journey) -> tuple[int | None, str | None]:
        if journey.probe.ttl or journey.probe.via:
            return journey.probe.ttl, None
        facts, first = self._paths.facts, self._paths.flows.first_to(journey.probe.target).probe
        return facts.answered.get(first), facts.traces.get(first, UNTRACED).last_hop

    def _keeps_its_route(self, journey: Journey) -> bool:
        usual = self._usual.get(self._key(journey))
        return not usual or usual.holds_for(*self._route(journey))


def address_in(key: str) -> str:
    """The address in a key of `PathMemory.delays`."""
    return key.partition(" ")[0]
