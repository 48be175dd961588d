"""Whether routers choose among equal-cost paths by ports, or by addresses alone."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from planner.measurements.probes import Batch
from planner.paths.estimate import Paths
from planner.paths.flows import Flow

_FLOWS_TRACED = 6
_AGREEING = 4
"""So many flows on one branch of two happen once in eight, if ports count."""
_FURTHER_FLOWS = range(90, 98)


def hashing_test(paths: Paths, spread: Sequence[Flow]) -> list[Batch]:
    """Some flows to one IPv4 address, each expiring at the first router of its branch."""
    for first in (flow for flow in spread if ":" not in flow.probe.target):
        if forks := paths.forks(paths.journey(first)):
            flows = [flow for flow in spread if flow.probe.target == first.probe.target]
            return [Batch(flow.limited_to(forks[0])) for flow in flows[:_FLOWS_TRACED]]
    return []


def second_hashing_test(paths: Paths, first: Sequence[Batch]) -> list[Batch]:
    """Other flows at the same hop limit. Any on another branch meets a router with errors left."""
    flows = (paths.flows.of(replace(batch.probe, ttl=None)) for batch in first[:1])
    others = (other for flow in flows for other in paths.hashed_anew(flow, _FURTHER_FLOWS))
    return [Batch(replace(flow.probe, ttl=first[0].probe.ttl)) for flow in others]


def ports_are_ignored(paths: Paths) -> bool:
    """Whether several flows to one IPv4 address were all seen to take the same branch."""
    hops: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for probe, trace in paths.facts.traces.items():
        for ttl, address in trace.hops.items():
            if address and probe.protocol != "icmp" and ":" not in probe.target:
                hops[probe.target, ttl].append(address)
    seen = hops.values()
    return all(len(set(each)) == 1 for each in seen) and max(map(len, seen), default=0) >= _AGREEING
