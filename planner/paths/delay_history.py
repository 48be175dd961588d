"""The usual delay of each of a round's probes, where its route is still the same."""

from collections.abc import Iterable

from msgspec.structs import replace

from planner.measurements.observations import Journey
from planner.measurements.round_trips import RoundTrips
from planner.paths.estimate import Paths
from planner.paths.flows import FIRST_FRESH_FLOW
from planner.paths.usual_delay import UsualDelay


class DelayHistory:
    """The memory's usual delays, less those of the probes that now go another way."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self._usual = paths, paths.memory.delays
        mains = map(paths.journey, paths.flows.main.values()) if self._usual else ()
        self._rerouted = {each.target for each in mains if not self._keeps_its_route(each)}

    def usual(self, journey: Journey) -> UsualDelay | None:
        """None if the probe is new, or if its route has changed anywhere."""
        usual = self._usual.get(self._key(journey))
        is_moved = self._rerouted and journey.crosses(self._rerouted)
        return usual if usual and not is_moved and self._keeps_its_route(journey) else None

    def after(self, journey: Journey, seen: RoundTrips, smallest: float, now: float) -> UsualDelay:
        """A probe's usual delay once these round trips are part of its past."""
        hops, last_hop = self._route(journey)
        if usual := self.usual(journey):
            usual = usual.after(seen, smallest, now)
            return replace(usual, hops=hops or usual.hops, last_hop=last_hop or usual.last_hop)
        if seen.varies_by(smallest):
            return UsualDelay(seen.least, hops, last_hop).after(seen, smallest, now)
        return UsualDelay(round(seen.median, 6), hops, last_hop)

    def with_round(
        self, round_trips: Iterable[tuple[Journey, RoundTrips]], smallest: float, now: float
    ) -> dict[str, UsualDelay]:
        """All usual delays after a round. A probe that it did not time keeps its own."""
        known = self._paths.topology.owner_of
        kept = {key: usual for key, usual in self._usual.items() if address_in(key) in known}
        lasting = (each for each in round_trips if each[0].probe.flow < FIRST_FRESH_FLOW)
        return kept | {self._key(j): self.after(j, seen, smallest, now) for j, seen in lasting}

    def _key(self, journey: Journey) -> str:
        probe, flows = journey.probe, self._paths.flows
        if probe.ttl:
            return f"{flows.main[journey.target].probe.target} expired"
        if probe.via:
            return " ".join((probe.target, *probe.via))
        if probe == flows.first_to(probe.target).probe:
            return probe.target
        return f"{probe.target} {probe.protocol} {probe.flow}"

    def _route(self, journey: Journey) -> tuple[int | None, str | None]:
        facts, probe = self._paths.facts, journey.probe
        trace = facts.traces.get(probe)
        return probe.ttl or facts.answered.get(probe), trace.last_hop if trace else None

    def _keeps_its_route(self, journey: Journey) -> bool:
        usual = self._usual.get(self._key(journey))
        return not usual or usual.holds_for(*self._route(journey))


def address_in(key: str) -> str:
    """The address in a key of `PathMemory.delays`."""
    return key.partition(" ")[0]
