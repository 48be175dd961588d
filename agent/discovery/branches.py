"""Further flows to the targets, which show equal-cost branches."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from agent.backends import Backend
from agent.discovery.hop_queries import TraceTask
from agent.discovery.pings import Answer
from agent.discovery.steps import TracedHop
from agent.discovery.tracing import Effort, Tracer
from planner.measurements.probes import Batch, Outcome, Probe
from planner.paths.flows import FIRST_FRESH_FLOW, with_ports
from planner.paths.hop_facts import hops_travelled

_FIRST_FLOWS = 6
_FEWEST_FLOWS = 12
_MOST_FLOWS = 32
_FLOWS_IN_ALL = 6400
_PINGED_TARGETS_PER_ROUTER = 8
_MOST_RETRIED = 12
_RETRIES = 4


class BranchSearch:
    """Tries a few flows to each target, and many once any path proves to have branches.

    Most routers send all IPv4 pings to one address the same way. So those targets get TCP SYNs to
    the discard port instead, if they answer them.
    """

    def __init__(
        self, answers: Mapping[str, Answer], tracer: Tracer, backend: Backend, wait: float
    ) -> None:
        self._answers = answers
        self._tracer = tracer
        self._backend = backend
        self._wait = wait
        self._lost: list[Probe] = []

    def run(self, first: Effort, among_branches: Effort) -> None:
        probes = self._probes_to_vary()
        syns = {probe: with_ports(probe) for probe in probes if _is_ipv4_ping(probe)}
        tried = self._send(_flows(syns.values(), range(1, _FIRST_FLOWS)))
        answering = {flow.target for flow, outcome in tried if self._is_from_target(flow, outcome)}
        others = [probe for probe in probes if probe.target not in answering]
        tried = [(flow, outcome) for flow, outcome in tried if flow.target in answering]
        tried += self._send(_flows(others, range(_FIRST_FLOWS)))
        self._tracer.explore(self._hand_over(tried), first, until_branch=True)
        if self._tracer.has_branches:
            varied = [syns[probe] if probe.target in answering else probe for probe in probes]
            number = min(max(_FLOWS_IN_ALL // max(len(varied), 1), _FEWEST_FLOWS), _MOST_FLOWS)
            tried = self._send(_flows(varied, range(_FIRST_FLOWS, number)))
            self._tracer.explore(self._hand_over(tried), among_branches)

    def dead_flows(self) -> list[Probe]:
        """A few flows that always fail, to targets that answer every packet of another flow."""
        if not (suspects := self._lost[:_MOST_RETRIED]):
            return []
        controls = dict.fromkeys(self._answers[flow.target].flow for flow in suspects)
        batches = [
            Batch(flow, _RETRIES * (1 + (flow in controls))) for flow in (*controls, *suspects)
        ]
        outcomes = self._backend.exchange(batches, self._wait)
        lost = {batch.probe: outcome.lost for batch, outcome in zip(batches, outcomes, strict=True)}
        clear = {flow.target for flow in controls if not lost[flow]}
        return [flow for flow in suspects if flow.target in clear and lost[flow] == _RETRIES]

    def _probes_to_vary(self) -> list[Probe]:
        """The probe of each target beyond the first hop, but of few pinged ones for each router."""
        last_hops = {step.far.address: step.near for step in self._tracer.steps}
        probes: list[Probe] = []
        pinged: defaultdict[TracedHop, list[Probe]] = defaultdict(list)
        for address, (flow, _) in self._answers.items():
            if self._tracer.distances.get(address, 1) > 1:
                (pinged[last_hops[address]] if _is_ipv4_ping(flow) else probes).append(flow)
        return probes + [p for each in pinged.values() for p in each[:_PINGED_TARGETS_PER_ROUTER]]

    def _send(self, flows: Iterable[Probe]) -> list[tuple[Probe, Outcome]]:
        """Send each new flow with just the hop limit that its target's first one needed."""
        fresh = list(flows)
        batches = [Batch(replace(flow, ttl=self._tracer.distances[flow.target])) for flow in fresh]
        outcomes = self._backend.exchange(batches, self._wait) if batches else ()
        return list(zip(fresh, outcomes, strict=True))

    def _is_from_target(self, flow: Probe, outcome: Outcome) -> bool:
        """Whether the target answered, and not a firewall in its name, which would be nearer."""
        first = self._answers[flow.target].outcome
        back, usual = (hops_travelled(each.reply_ttl or 64) for each in (outcome, first))
        return bool(outcome.answered) and back == usual

    def _hand_over(self, tried: Sequence[tuple[Probe, Outcome]]) -> list[TraceTask[None]]:
        """Give the tracer each flow that arrived as soon. Returns searches for the longer ones."""
        longer = []
        for flow, outcome in tried:
            distance = self._tracer.distances[flow.target]
            if outcome.answered:
                self._tracer.arrives(flow, distance)
            elif outcome.expired:
                longer.append(self._tracer.locate(flow, distance + 1))
            elif outcome.lost and flow.protocol != "udp":
                self._lost.append(flow)
        return longer


def _is_ipv4_ping(probe: Probe) -> bool:
    return probe.protocol == "icmp" and ":" not in probe.target


def _flows(probes: Collection[Probe], numbers: range) -> list[Probe]:
    """They are numbered clear of a round's flows, for which a NAT may hold stale sessions."""
    return [replace(p, flow=FIRST_FRESH_FLOW + number) for p in probes for number in numbers]
