"""Where the flows die that take a dead branch, which no trace has ever crossed."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import networkx as nx

from agent.discovery.forward_traces import trace_forward
from agent.discovery.hop_queries import HopQueries, TraceTask
from agent.discovery.steps import START, TracedHop, TracedStep
from planner.measurements.probes import Probe

_MOST_TRACED = 4


class DeadBranches:
    """Forward traces of a few flows that fail, although their targets answer others."""

    def __init__(self, queries: HopQueries, flows: Sequence[Probe]) -> None:
        self._queries = queries
        self._paths = {flow: [START] for flow in flows[:_MOST_TRACED]}

    def tasks(self) -> list[TraceTask[None]]:
        """The traces, for a `Tracer` to run."""
        return list(map(self._trace, self._paths))

    def steps(self) -> list[TracedStep]:
        """Those of the shortest trace. A longer one may have died on its way back."""
        return [TracedStep(*pair) for _, path in self._shortest() for pair in pairwise(path)]

    def rejoining(self, working: Iterable[TracedStep]) -> dict[TracedHop, TracedHop]:
        """That trace's last hop, and the nearest one on the working path that it could lead to."""
        graph = nx.DiGraph(list(working))
        for flow, (*_, last) in self._shortest():
            ends = [hop for hop in graph if hop.address == flow.target]
            way = {*ends, *(hop for end in ends for hop in nx.ancestors(graph, end))}
            # A fork's branches meet two hops on, but a host has one way in.
            routers = [hop for hop in way if hop.ttl > last.ttl and hop not in ends]
            further = [hop for hop in routers if hop.ttl > last.ttl + (last in way)]
            if beyond := further or routers or ends:
                return {last: min(beyond, key=lambda hop: (hop.ttl, hop.address))}
        return {}

    def _shortest(self) -> list[tuple[Probe, list[TracedHop]]]:
        return sorted(self._paths.items(), key=lambda each: each[1][-1].ttl)[:1]

    def _trace(self, flow: Probe) -> TraceTask[None]:
        if (yield from trace_forward(self._queries, flow, self._paths[flow])):
            del self._paths[flow]  # It was only unlucky.
