"""The true elements that a reported candidate stands for."""

import re
import socket
from functools import cache, cached_property
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from tests.generated.reports import Named

_SILENT = re.compile(r"silent(?: (\d+))? after (.+)")
_AT_HOP = re.compile(r"(\S+) at hop (\d+)")
_UNMAPPED = re.compile(r"unmapped(?: after (.+))?")


class Meaning(NamedTuple):
    """The elements that a candidate stands for, and those of them that it fairly points to."""

    elements: frozenset[str]
    pointed: frozenset[str]
    is_joint: bool = False
    """Whether all of them are said to have failed together."""

    @classmethod
    def of(cls, elements):
        return cls(*[frozenset(elements)] * 2)


class Meanings:
    """Reads candidates, whether they have the operator's names or those of a traced map."""

    def __init__(self, truth):
        self._truth = truth
        self._heard_along = cache(truth.heard_along)
        self._case = truth.case
        self._scenario = truth.case.scenario
        self._topology = truth.case.scenario.topology

    def __call__(self, candidate):
        name = candidate.name
        if candidate.kind == "group":
            members = [self(Named(m) if isinstance(m, str) else m) for m in candidate.members]
            elements = (element for member in members for element in member.elements)
            return Meaning.of(elements)._replace(is_joint=True)
        if candidate.kind == "subnet":
            prefixes = re.findall(r"\S+/\d+", name)
            elements = set().union(*map(self._segment, map(ip_network, prefixes)))
            return Meaning.of(elements)._replace(is_joint=True)
        if candidate.kind == "way-back":
            return Meaning.of(self._way_back(self._nodes(name.removeprefix("way back from "))))
        if self._case.written and name in self._topology.elements:
            return Meaning.of([name])
        ends = candidate.ends or re.sub(r"#\d+$", "", name).split("--")
        if unmapped := next(filter(None, map(_UNMAPPED.fullmatch, ends)), None):
            return self._beyond(self._nodes(unmapped[1] or self._case.source))
        if len(ends) == 1:
            return Meaning.of(self._nodes(name))
        near, far = map(self._nodes, ends)
        return Meaning.of(self._between(near, far) | self._between(far, near))

    def _nodes(self, name):
        """The nodes that go by a name. An address may be shared, borrowed or virtual."""
        if self._case.written and name in self._topology.nodes:
            return {name}
        if silent := _SILENT.fullmatch(name):
            return self._silent_hops(self._nodes(silent[2]), int(silent[1] or 1))
        if repeated := _AT_HOP.fullmatch(name):
            return self._at_hop(repeated[1], int(repeated[2]))
        if name == socket.gethostname().partition(".")[0]:
            return {self._topology.station}
        targets = dict(zip(self._case.targets, self._case.hosts, strict=True))
        address = targets[name].address if name in targets else name
        return {
            *(host.name for host in targets.values() if host.address == address),
            *filter(None, [self._topology.owner_of.get(address)]),
            *(way.node for way in self._ways if way.responder == address),
            *(lan.gateway for lan in self._scenario.lans if lan.address == address),
        }

    def _at_hop(self, address, hop):
        """The nodes that answer from an address at this hop limit."""
        return {
            way.node
            for way in self._ways
            if way.responder == address and sum(self._is_hop(to) for _, to in way.out) == hop
        }

    def _silent_hops(self, near, steps):
        """The routers so many hops on. Where some of them do answer, the others are meant."""
        hops = ([to for _, to in out if self._is_hop(to)] for out, _ in self._after(near))
        found = {each[steps - 1] for each in hops if len(each) >= steps}
        return found - {way.node for way in self._truth.open_ways if way.expired} or found

    def _between(self, near, far):
        """The links and unseen nodes between two hops that follow each other."""
        links = (link for node in near for link in self._topology.links_at[node])
        found = {link.name for link in links if (far - near).intersection(link.ends)}
        for out, _ in self._after(near):
            for place, (_, to) in enumerate(out):
                if to in far:
                    found |= _elements(out[: place + 1]) - {to}
                elif self._is_hop(to) and to not in near:
                    break
        return found

    def _beyond(self, near):
        """All between a hop and the targets. It is pointed to where nothing further on answers."""
        reached = {arc for way in self._truth.open_ways for arc in way.out + way.back}
        targets = {host.address for host in self._case.hosts}
        elements, pointed = set(), set()
        for way, flow in self._ways.items():
            for out in self._rests(way, near) if flow.target in targets and not flow.ttl else ():
                passed = _elements(way.out[: len(way.out) - len(out)])
                back = _elements(arc for arc in way.back if arc not in reached)
                elements |= (unseen := _elements(out) | back - passed)
                if self._heard_along(flow).isdisjoint(to for _, to in out):
                    pointed |= unseen
        return Meaning(frozenset(elements), frozenset(pointed))

    def _segment(self, prefix):
        """The switches and links between the hosts in a prefix and the hop before them."""
        found = set()
        for way in self._ways:
            if way.out and not way.expired and ip_address(way.responder) in prefix:
                hops = [n for n, (_, to) in enumerate(way.out[:-1], 1) if self._is_hop(to)]
                found |= _elements(way.out[max(hops, default=0) :]) - {way.node}
        return found

    def _way_back(self, nodes):
        """What the answers from a hop and beyond cross, but not their probes or earlier answers."""
        answers = {}
        for way in self._ways:
            answers.setdefault(way.out, set()).update(way.back)
        found = set()
        for out, way in self._after(nodes):
            earlier = (answers.get(way.out[:end], ()) for end in range(len(way.out) - len(out)))
            arcs = set(way.back).difference(way.out, *earlier)
            found |= _elements(arcs) - {to for _, to in way.out} - {self._topology.station}
        return found

    def _after(self, nodes):
        """Each way that reaches one of these nodes, with the rest of its arcs from there."""
        return ((out, way) for way in self._ways for out in self._rests(way, nodes))

    def _rests(self, way, nodes):
        visited = [self._topology.station, *(to for _, to in way.out)]
        return [way.out[place:] for place, node in enumerate(visited) if node in nodes]

    def _is_hop(self, node):
        is_switch = self._topology.nodes[node].role == "switch"
        return not is_switch and node not in self._scenario.transparent

    @cached_property
    def _ways(self):
        """Those of unsteered probes, now and before the faults, each with one of its probes."""
        probes = (*self._truth.healthy.ways.items(), *self._truth.now.ways.items())
        return {way: probe for probe, ways in probes if not probe.via for way in ways}


def _elements(arcs):
    return {element for arc in arcs for element in arc}
