"""The topology for bare targets: paths saved while they worked, and fresh ones for the rest."""

import time
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace
from networkx.utils import UnionFind

from agent.backends import Backend
from agent.discovery.aliases import converging
from agent.discovery.changes import changes_of
from agent.discovery.endpoints import Endpoint, endpoints_of, with_probes
from agent.discovery.mapping import find_paths
from agent.discovery.own_addresses import remote_addresses, source_toward, topology_of
from agent.discovery.saved_paths import Destination, Routers, SavedPaths
from agent.discovery.subnets import Subnets
from agent.settings.options import Options
from agent.topology.merging.draft import Notes
from agent.topology.merging.spans import SpanGraph, TracedPaths, is_unmapped
from agent.topology.targets import Target
from agent.words import listed, remarks
from planner.measurements.probes import IcmpError
from planner.network.segments import subnet_of
from planner.network.topology import Topology
from planner.paths.hop_facts import Span
from planner.paths.memory import PathMemory

_RENUMBERED = "Taken as the same router with a new address"
_UNUSED = "No address has ever answered, so the first stands for the whole subnet"


class RememberedPaths:
    """The paths to some targets. Those that are new or old enough are traced, and saved."""

    def __init__(self, targets: Sequence[Target], backend: Backend, options: Options) -> None:
        self._backend, self._options = backend, options
        self._notes: Notes = defaultdict(list)
        self._file_notes: list[str] = []
        self._saved = SavedPaths(self._file_notes)
        endpoints, unresolved = endpoints_of(targets, options, self._notes, self._saved.addresses)
        self.unresolved = unresolved
        """The host names that do not resolve."""
        self._subnets = Subnets(endpoints, backend, options)
        self._endpoints = self._in_use(endpoints)
        self._addresses = {each.name: each.address for each in self._endpoints}
        remote = remote_addresses(self._addresses, options)
        self._remote = [each for each in self._endpoints if each.address in remote]
        self._destinations = list(map(self._destination, self._remote))
        self.memory = self._saved.memory(self._destinations)
        """The paths by address, and what the routers on them answered in earlier rounds."""
        present, now = [e for e in self._remote if not self._subnets.is_absent(e)], time.time()
        due = {each.address for each in present if self.memory.is_due(each.address, now)}
        self._trusted = [each for each in present if each.address not in due]
        self.errors: dict[str, IcmpError] = {}
        """What routers said of the addresses that were traced. They may not say it again soon."""
        self._fresh = self._trace([each for each in present if each.address in due])

    @property
    def has_gaps(self) -> bool:
        """Whether some target's way is unknown, as it did not answer in time."""
        return bool(self._fresh.last_seen)

    def topology(self) -> Topology:
        """The remembered paths, and the traced part of the way to each target that has none."""
        fresh, graph = self._fresh, SpanGraph(self._fresh.spans)
        ends = sorted({*fresh.last_seen.values(), *fresh.dead_ends})
        partial = [span for hop in ends for span in graph.path_to(hop)]
        spans = list(dict.fromkeys([*_spans_of(self.memory), *partial]))
        routers: UnionFind[str] = UnionFind()
        for router in (
            *fresh.routers,
            *self._saved.routers(self._destinations),
            *converging(spans),
        ):
            routers.union(*router)
        paths = fresh._replace(spans=spans, routers=list(routers.to_sets()))
        paths = paths.with_silent_hosts_placed()
        topology = topology_of(paths, self._addresses, self._options, station="")
        probes = {topology.owner_of[each.address]: each.target.probe for each in self._remote}
        others = topology.nodes.keys() - {topology.station, *probes}
        hops = {name for name in others if not is_unmapped(topology, name)}
        answered = set(map(topology.owner_of.get, self.memory.answering))
        # Nobody asked for these routers to be checked, and many never answer at their address.
        optional = set(topology.owner_of.values()) - answered
        nodes = {
            name: replace(topology.nodes[name], role="router", optional=name in optional)
            for name in hops
        }
        topology = replace(topology, nodes=topology.nodes | nodes)
        return self._subnets.with_optional_nodes(with_probes(topology, probes))

    def notes(self) -> list[str]:
        """What could not be checked, and why."""
        notes = [*self._file_notes, *remarks(self._notes)]
        differing = {address for address, path in self.memory.paths.items() if path.differs_since}
        if changed := [each.name for each in self._remote if each.address in differing]:
            notes.append(
                f"The path to {listed(changed)} is not the one saved earlier, so the saved one was "
                f"checked. If the change is intended, delete {self._saved.file}."
            )
        if unmapped := [e.name for e in self._remote if e.address in self._fresh.last_seen]:
            notes.append(
                f"No path to {listed(unmapped)} was saved earlier and there is no answer now, so "
                "the last part of the way was not checked link by link. Run this once while all "
                "is well."
            )
        return notes

    def trace_trusted_paths(self) -> None:
        """Trace the paths that were recent enough to be taken from the file."""
        trusted, self._trusted = self._trusted, []
        traced = self._trace(trusted)
        spans, dead_ends = self._fresh.spans, self._fresh.dead_ends
        self._fresh = self._fresh._replace(
            spans=[*spans, *traced.spans], dead_ends={**dead_ends, **traced.dead_ends}
        )

    def save_habits(self, memory: PathMemory) -> None:
        """Keep what a round has learned of which routers answer, and how soon."""
        self._saved.save_habits(self._destinations, memory)

    def _in_use(self, endpoints: Sequence[Endpoint]) -> list[Endpoint]:
        absent = filter(self._subnets.is_absent, endpoints)
        earlier = self._saved.memory(map(self._destination, absent)).paths
        unused = self._subnets.unused(earlier)
        self._notes[_UNUSED] += [each.name for each in unused]
        return [*self._subnets.in_use(earlier), *unused]

    def _destination(self, endpoint: Endpoint) -> Destination:
        source = source_toward(endpoint.address, self._options)
        probe = endpoint.target.probe or self._options.probe
        vantage = subnet_of(source) if source else ""
        return Destination(endpoint.target.host, endpoint.address, vantage, str(probe))

    def _trace(self, endpoints: Sequence[Endpoint]) -> TracedPaths:
        """Trace the paths to these endpoints, and update the memory and the file."""
        if not endpoints:
            return TracedPaths([], {})
        backend, options, memory = self._backend, self._options, self.memory
        probes = [each.probe(options) for each in endpoints]
        known = list(dict.fromkeys(_spans_of(memory)))
        fresh = find_paths(probes, backend, options, placed=memory.paths, known=known)
        self.errors |= fresh.errors
        graph = SpanGraph(fresh.spans)
        measured = {e.address: spans for e in endpoints if (spans := graph.path_to(e.address))}
        comparable = measured.keys() - self._saved.borrowed(self._destinations)
        saved = _spans_of(memory.limited_to(comparable))
        changes = changes_of(saved, fresh, measured, backend, options)
        self._notes[_RENUMBERED] += [
            f"{old} is now {new}" for old, new in changes.renumbered.items()
        ]
        others = {
            at: path for at, path in memory.paths.items() if at in comparable or at not in measured
        }
        self.memory = replace(memory, paths=others).with_paths(
            measured, time.time(), changes.unseen
        )
        router_of = {address: tuple(router) for router in fresh.routers for address in router}
        accepted: dict[str, Routers] = {
            address: tuple(dict.fromkeys(router_of[s.far] for s in spans if s.far in router_of))
            for address, spans in measured.items()
            if self.memory.paths[address].spans == spans
        }
        self._saved.save(self._destinations, self.memory, accepted)
        # A branch that was saved while it worked needs no stand-in.
        explained = {span.near for span in changes.unseen}
        dead_ends = {hop: end for hop, end in fresh.dead_ends.items() if hop not in explained}
        return fresh._replace(dead_ends=dead_ends)


def _spans_of(memory: PathMemory) -> list[Span]:
    return [span for path in memory.paths.values() for span in path.spans]
