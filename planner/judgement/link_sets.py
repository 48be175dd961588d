"""Candidates that are several links of one router, as those tend to fail together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from planner.judgement.result import Candidate, Fault
from planner.measurements.observations import Observation
from planner.network.parts import arc
from planner.network.segments import host_links, subnet_of
from planner.network.topology import Topology
from planner.parameters import LINKS_NOT_NODE, RULED_OUT_BRANCH

_SIMILAR_LOSS = 1.5


def with_links_as_rival(fault: Fault, failed: Sequence[Observation], topology: Topology) -> Fault:
    """A dead router may also be just those of its links that the failed probes have tried."""
    node = fault.candidates[0]
    # Routing would have used the other links before it gave the router up.
    is_withdrawn = any(error.kind == "no-route" for seen in failed for error in seen.errors)
    if node.name not in topology.nodes or len(fault.candidates) > 1 or is_withdrawn:
        return fault
    tried = sorted({link for seen in failed for link in _ways_in(seen, node.name, topology)})
    links = [link for link in topology.links_at[node.name] if not link.standby]
    others = (link.other_end(node.name) for link in links if link.name not in tried)
    if len(tried) < 2 or not any(map(topology.may_route, others)):
        return fault
    share = round(node.probability * LINKS_NOT_NODE, 4)
    rival = Candidate("group", " and ".join(tried), share, members=tuple(tried))
    rest = replace(node, probability=round(node.probability - share, 4))
    return replace(fault, candidates=(rest, rival))


def with_shared_segments(faults: Iterable[Fault], topology: Topology) -> list[Fault]:
    """The faults, with like ones of one router's hosts merged into that of an unseen switch."""
    router_of = {link.name: router for router, _, link in host_links(topology)}
    # The station's gateway has its other LANs on the same switches, as a rule.
    place_of = dict.fromkeys(topology.neighbours_of(topology.station), topology.station)
    alike: defaultdict[object, list[Fault]] = defaultdict(list)
    for fault in faults:
        routers = {router_of[name] for name in fault.names if name in router_of}
        is_of_hosts = len(routers) == 1 and routers.isdisjoint(fault.names)
        place = place_of.get(min(routers), min(routers)) if is_of_hosts else fault
        alike[place, fault.mode].append(fault)
    merged = []
    for some in alike.values():
        losses = [fault.loss for fault in some]
        is_one = len(some) > 1 and max(f.proven_loss for f in some) < _SIMILAR_LOSS * min(losses)
        merged += [_as_one(some, topology)] if is_one else some
    return merged


def _ways_in(seen: Observation, node: str, topology: Topology) -> Iterable[str]:
    """The links by which a probe may first reach a node."""
    leg = next((leg for leg in seen.legs if node in leg), {})
    names = (link.name for link in topology.links_at[node])
    return (name for name in names if leg.get(arc(name, node), 0) >= RULED_OUT_BRANCH)


def _as_one(faults: Sequence[Fault], topology: Topology) -> Fault:
    names = {name for fault in faults for name in fault.names}
    hosts = {host: link.name for _, host, link in host_links(topology) if link.name in names}
    subnets = {subnet_of(topology.nodes[host].address or host) for host in hosts}
    segment = Candidate(
        "subnet", " and ".join(sorted(subnets)), 1.0, members=tuple(sorted(hosts.values()))
    )
    typical = sorted(faults, key=lambda fault: fault.loss)[len(faults) // 2]
    cut_off = () if typical.is_partial else tuple(sorted(hosts))
    return replace(typical, candidates=(segment,), unreachable=cut_off)
