"""All that a prober at the station could get answered, by the simulator's true paths."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import networkx as nx
from msgspec.structs import replace

from agent.settings.options import Options
from agent.testbed.simulator import SimulatedBackend
from planner.measurements.probes import MAX_WAYPOINTS, Probe

_FLOWS = 8
_PORT = 443
_SILENT_RUN = 5
_SLOWEST_USEFUL_RATE = 5
"""Answers a second, below which a round cannot tell one share of loss from another."""


class Way(NamedTuple):
    """One path of a probe and its answer. An arc is a link's name, and the end that it leads to."""

    out: tuple[tuple[str, str], ...]
    back: tuple[tuple[str, str], ...]
    node: str
    responder: str
    expired: bool

    def crosses(self, arcs):
        return not (arcs.isdisjoint(self.out) and arcs.isdisjoint(self.back))


class Survey:
    """The ways of every probe that would be answered if the faults dropped nothing.

    Routing has moved round the dead elements if the scenario says so.
    """

    def __init__(self, scenario):
        self.scenario = scenario
        self.ways = {}
        """By probe. It has several where routers balance packet by packet."""
        topology = scenario.topology
        self._backend = SimulatedBackend(scenario, Options())
        self._forwarded = scenario.forwarded_addresses()
        self._source = topology.nodes[topology.station].address
        self._addresses = set(topology.addresses_of(topology.station))
        self._traced = set()

    def probe(self, addresses, *, traces=True):
        """Try these addresses with several flows of each protocol, and with every hop limit."""
        for address in sorted(set(addresses) - self._addresses):
            self._addresses.add(address)
            for flow in self._flows(address):
                ways = self._add(flow)
                if traces and ways:
                    self._trace_backwards(flow, ways)
                elif traces and flow.flow < 2:
                    self._trace_forwards(flow)

    def steer(self, addresses, dead):
        """Steer probes over each link between routers, by ways that avoid the dead elements."""
        topology = self.scenario.topology
        if self.scenario.steering == "none" or not self.scenario.privileged:
            return
        for router, via in self._waypoints(dead).items():
            for link in topology.links_at[router]:
                far = link.other_end(router)
                for target in filter(
                    addresses.__contains__, (topology.nodes[far].address, link.address_at(far))
                ):
                    for way_there in (via, via[-1:]):
                        self._add(Probe(target, way_there))
                        self._add(Probe(self._source, (*way_there, target)))

    def shown(self, dead_arcs):
        """The addresses that traces show, with these arcs dead."""
        ways = (way for ways in self.ways.values() for way in ways)
        return {way.responder for way in ways if way.expired and not way.crosses(dead_arcs)}

    def heard_along(self, flow, dead_arcs):
        """The nodes that answer a flow at some hop limit, with these arcs dead."""
        ways = (way for _, ways in self._steps(flow) for way in ways)
        return {way.node for way in ways if not way.crosses(dead_arcs)}

    def crossing(self, arcs):
        """The probes that may cross any of these arcs."""
        return set().union(*(self._by_arc.get(arc, ()) for arc in arcs))

    def answered_shares(self, dead_arcs):
        """For each probe, the share of its ways that avoid these arcs. None has a share of 0."""
        shares = dict.fromkeys(self.ways, 1.0)
        for probe in self.crossing(dead_arcs):
            ways = self.ways[probe]
            shares[probe] = sum(not way.crosses(dead_arcs) for way in ways) / len(ways)
        return {probe: share for probe, share in shares.items() if share}

    def can_count_loss(self, probe):
        """Whether its answers come fast enough to measure a share of loss within a round."""
        way = self.ways[probe][0]
        is_error = way.expired or probe.protocol == "udp"
        return not is_error or self.scenario.error_rate.get(way.node, 1) >= _SLOWEST_USEFUL_RATE

    @cached_property
    def _by_arc(self):
        probes = defaultdict(set)
        for probe, ways in self.ways.items():
            for way in ways:
                for arc in way.out + way.back:
                    probes[arc].add(probe)
        return probes

    def _flows(self, address):
        topology = self.scenario.topology
        owner = topology.nodes.get(topology.owner_of.get(self._forwarded.get(address, address)))
        for protocol, port in (("icmp", 0), (owner and owner.probe) or ("tcp", _PORT)):
            # Nothing but a stale session tells one IPv4 ping from another.
            is_one_path = protocol == "icmp" and not topology.is_ipv6
            flows = [f for f in range(2 * _FLOWS) if f not in self.scenario.stale_flows]
            for flow in flows[: 1 if is_one_path else _FLOWS]:
                yield Probe(address, flow=flow, protocol=protocol, port=port)

    def _ways_of(self, probe):
        return tuple(
            Way(arcs_of(trip.out), arcs_of(trip.back), trip.node, trip.responder, trip.expired)
            for trip in self._backend.paths(probe)
            if probe.ttl or not trip.expired
        )

    def _add(self, probe):
        if ways := self._ways_of(probe):
            self.ways[probe] = ways
        return ways

    def _trace_backwards(self, flow, ways):
        """From the far end, and only as far as a path that has been traced."""
        outs = tuple(way.out for way in ways)
        if outs in self._traced:
            return
        self._traced.add(outs)
        for ttl in range(max(map(len, outs)) - 1, 0, -1):
            probe = replace(flow, ttl=ttl)
            if _is_expired(ways := self._ways_of(probe)) and not self._add_hop(probe, ways):
                return

    def _trace_forwards(self, flow):
        for probe, ways in self._steps(flow):
            if _is_expired(ways):
                self._add_hop(probe, ways)

    def _steps(self, flow):
        """A flow at each hop limit with its ways, until some way past the last router."""
        ttl = last_heard = 0
        while (ttl := ttl + 1) <= last_heard + _SILENT_RUN:
            probe = replace(flow, ttl=ttl)
            yield probe, (ways := self._ways_of(probe))
            if _is_expired(ways):
                last_heard = ttl

    def _add_hop(self, probe, ways):
        """Keep a hop-limited probe unless another takes the same ways, and say whether."""
        if is_new := ways not in self._traced:
            self._traced.add(ways)
            self.ways[probe] = ways
        return is_new

    def _waypoints(self, dead):
        """For each router, the last few routers on a live way there, itself included."""
        topology = self.scenario.topology
        graph = nx.Graph()
        graph.add_node(topology.station)
        links = topology.links.values()
        graph.add_edges_from(k.ends for k in links if dead.isdisjoint((k.name, *k.ends)))
        routers = {n.name: n.address for n in topology.nodes.values() if n.role == "router"}
        return {
            name: tuple(routers[each] for each in path if each in routers)[1 - MAX_WAYPOINTS :]
            for name, path in nx.single_source_shortest_path(graph, topology.station).items()
            if name in routers
        }


def carriers(scenario):
    """The nodes on the way to a host that answers, both before and after routing has moved."""
    nodes = scenario.topology.nodes.values()
    hosts = [node.address for node in nodes if node.role == "host" and not node.optional]
    before = _nodes_toward(hosts, replace(scenario, faults=()))
    return before & _nodes_toward(hosts, scenario) if scenario.avoided(0) else before


def _nodes_toward(addresses, scenario):
    survey = Survey(scenario)
    survey.probe(addresses, traces=False)
    return {to for ways in survey.ways.values() for way in ways for _, to in way.out}


def arcs_of(path):
    return tuple((hop.link.name, hop.to) for hop in path)


def _is_expired(ways):
    return any(way.expired for way in ways)
