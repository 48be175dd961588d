"""Which of a case's faults could be seen, and which elements no probe tells from them.

`scoring` states the rules.
"""

from functools import cached_property
from itertools import chain, combinations

from msgspec.structs import replace

from agent.testbed.scenario import StagedFault
from tests.generated.equal_costs import EqualCosts
from tests.generated.modes import mode_of
from tests.generated.survey import Survey

_SIMILAR_LOSS = 0.1
_TELLING_ODDS = 20


class Truth:
    """What any prober could learn of one case. Nothing is computed until it is asked for."""

    def __init__(self, case):
        self.case = case
        self._topology = case.scenario.topology
        self._dead = frozenset(fault for fault in case.scenario.faults if fault.is_dead)
        self._stopping = frozenset(fault for fault in case.faults if fault.reason)
        hosts = {host.address: host.name for host in case.hosts}
        self._given = case.written.owner_of if case.written else hosts
        self._surveys = {}

    @property
    def now(self):
        """The survey of the network as staged."""
        return self._survey(self._dead)

    @property
    def healthy(self):
        return self._survey(frozenset(), frozenset())

    @cached_property
    def answered(self):
        """The share of each probe's ways that the dead elements leave open."""
        return self._shares(self._dead)

    @cached_property
    def open_ways(self):
        """The ways by which probes are answered now."""
        dead = self._arcs(self._dead)
        return [way for p in self.answered for way in self.now.ways[p] if not way.crosses(dead)]

    @cached_property
    def visible(self):
        """The faults that could be seen."""
        dead = self._needed(lambda probes, before: any(self._tells(p, before) for p in probes))
        return [f for f in self.case.faults if (f in dead if f.is_dead else self._shows(f))]

    def blamed_for(self, fault):
        """The elements of which a right verdict has one: for a loop, the link's two routers."""
        is_loop = fault.reason == "loop"
        return set(self._topology.links[fault.element].ends) if is_loop else {fault.element}

    def heard_along(self, flow):
        """The nodes that a trace of this flow shows now."""
        return self.now.heard_along(flow, self._arcs(self._dead))

    def is_inseparable(self, element, faults):
        """Whether a fault of this element would look the same as these faults together."""
        if any(fault.reason for fault in faults):
            return all(fault.reason and element in self._may_be_stopping(fault) for fault in faults)
        link = self._topology.links.get(element)
        rivals = [StagedFault(element, toward=end) for end in (None, *(link.ends if link else ()))]
        return any(self._look_alike([rival], faults) for rival in rivals)

    def are_inseparable(self, elements, faults):
        """The same for a fault of all these elements at once."""
        return self._look_alike(list(map(StagedFault, elements)), faults)

    def _look_alike(self, rivals, faults):
        if any(fault.reason for fault in faults):
            return False
        if all(fault.is_dead for fault in faults):
            return self._could_be_dead(rivals, frozenset(faults))
        add_up = all(self._add_up(*pair) for pair in combinations(faults, 2))
        return add_up and self._could_be_lossy(rivals, faults)

    def _shows(self, fault):
        """Whether a fault that is not dead could be seen."""
        if fault.reason:
            return bool(self._stopped_ways(fault))
        probes, others = self._counting([fault]), self.case.faults
        if mode_of(fault) == "lossy":
            return bool(probes)
        if fault.delay and fault.delay[0] == fault.delay[1]:
            before = self.healthy.ways if self.case.history else {}
            probes = {probe for probe in probes if before.get(probe) == self.now.ways[probe]}
        if narrower := [each for each in others if 0 < each.larger_than <= fault.larger_than]:
            probes -= self._counting(narrower[: narrower.index(fault)])
            probes -= self._counting([f for f in narrower if f.larger_than < fault.larger_than])
        nodes = {self._topology.nodes[self.now.ways[probe][0].node] for probe in probes}
        return len(nodes) > 1 or any(each.role == "host" and not each.optional for each in nodes)

    def _stopped_ways(self, fault):
        """The ways to the operator's addresses that a block or a loop alone has closed."""
        without = self._survey(self._dead, self._stopping - {fault})
        open_before = without.answered_shares(self._arcs(self._dead))
        closed = (p for p, share in open_before.items() if share > self.answered.get(p, 0))
        given = (p for p in closed if p.target in self._given and not (p.ttl or p.via))
        return [way for probe in given for way in without.ways[probe]]

    def _may_be_stopping(self, fault):
        """The routers from the last that the stopped packets are heard at, to the next that other
        packets are. One that says why it stops them is alone."""
        scenario, nodes = self.case.scenario, self._topology.nodes
        unheard = scenario.hidden | scenario.mute | scenario.transparent
        named = self.blamed_for(fault)
        if fault.reason != "silent":
            return named
        heard = {way.node for way in self.open_ways if way.expired}
        routers = set(named)
        for way in self._stopped_ways(fault):
            path = [to for _, to in way.out if nodes[to].role == "router"]
            if fault.router in path:
                place = path.index(fault.router)
                first = max((n for n in range(place) if path[n] not in unheard), default=0)
                last = next((n for n in range(place, len(path)) if path[n] in heard), len(path))
                routers.update(path[first : last + 1])
        return routers

    def _could_be_lossy(self, rivals, faults):
        rivals = [replace(rival, larger_than=next(iter(faults)).larger_than) for rival in rivals]
        hit = self._counting(faults)
        if self._counting(rivals) == hit:
            return True
        clean = (p for p in self.answered if p not in hit and self.now.can_count_loss(p))
        return self._hashes_could_explain(rivals, faults, hit, clean)

    def _could_be_dead(self, rivals, faults):
        arcs, others = self._arcs(rivals), self._effective - faults
        hit = self._symptoms(others, others | faults)
        if not (self.case.written or self.case.history):
            hit = {probe for probe in hit if not probe.ttl}
        is_cleared = any(self._clears(probe, arcs) for probe in self.now.crossing(arcs))
        if not is_cleared and hit <= self._survey(others).crossing(arcs):
            return True
        clean = (probe for probe, share in self.answered.items() if share == 1)
        return not self.case.scenario.rerouted and self._hashes_could_explain(
            rivals, faults, hit, clean
        )

    def _clears(self, probe, arcs):
        """Whether a probe that may cross these arcs loses nothing, or has no other open way."""
        share = self.answered.get(probe, 0)
        if share in (0, 1):
            return bool(share)
        closed = arcs | self._arcs(self._dead)
        return all(way.crosses(closed) for way in self.now.ways[probe])

    def _hashes_could_explain(self, suspects, faults, hit, clean):
        """Whether the rival is about as likely to hit just these probes as the faults were."""
        rivals, true = self._arcs(suspects), self._arcs(faults)
        odds, counted = 1.0, set()
        for probe in chain(hit, clean):
            ways = self.now.ways[probe]
            if (probe.target, ways) not in counted:
                counted.add((probe.target, ways))
                chances = (self._equal_costs.chance(probe, ways, arcs) for arcs in (rivals, true))
                its, theirs = (chance if probe in hit else 1 - chance for chance in chances)
                if not its:
                    return False
                odds *= its / (theirs or 1)
        return odds * _TELLING_ODDS >= 1

    @cached_property
    def _equal_costs(self):
        return EqualCosts(self.now.scenario)

    def _add_up(self, one, other):
        """Whether two lossy faults look like one: in a row, or side by side and about equal."""
        if one.is_dead or mode_of(one) != mode_of(other):
            return False
        first, second = self._counting([one]), self._counting([other])
        is_similar = abs(one.loss - other.loss) <= _SIMILAR_LOSS
        return first == second or (is_similar and first.isdisjoint(second))

    def _counting(self, faults):
        """The probes that could measure these faults."""
        arcs = self._arcs(faults)
        probes = {p for p in self.now.crossing(arcs) if p in self.answered}
        if any(fault.larger_than for fault in faults):
            probes = {probe for probe in probes if self._is_large_across(probe, arcs)}
        return set(filter(self.now.can_count_loss, probes))

    def _is_large_across(self, probe, arcs):
        """Only an echo's answer is as large as its request, and only raw sockets pad a SYN."""
        if probe.protocol == "icmp" and not probe.ttl:
            return True
        can_be_large = self.case.scenario.privileged or probe.protocol != "tcp"
        return can_be_large and any(not arcs.isdisjoint(way.out) for way in self.now.ways[probe])

    @cached_property
    def _effective(self):
        """The dead elements, less those that are wholly hidden behind the others."""
        return self._needed(lambda probes, _: probes)

    def _needed(self, matter):
        """The dead elements whose own symptoms matter. Of two in a row, the nearer is kept."""
        kept = self._dead
        dead = [fault for fault in self.case.faults if fault.is_dead]
        for fault in sorted(dead, key=lambda f: len(self.healthy.crossing(self._arcs([f])))):
            others = kept - {fault}
            if not matter(self._symptoms(others, kept), self._survey(others)):
                kept = others
        return kept

    def _symptoms(self, before, after):
        """The probes that lose answers when the dead elements go from these to those."""
        old, new = self._survey(before), self._survey(after)
        shares = self._shares(after)
        lost = {p for p, share in self._shares(before).items() if share > shares.get(p, 0)}
        if old is new:
            return lost
        # Hop limits end elsewhere once routing has moved, so only a router's silence counts.
        heard = {way.node for probe in shares for way in new.ways[probe]}
        return {probe for probe in lost if not probe.ttl or old.ways[probe][0].node not in heard}

    def _tells(self, probe, before):
        """Whether the loss of this probe shows a fault, and could not be a habit."""
        node = before.ways[probe][0].node
        if self._topology.nodes[node].optional or (probe.ttl and self.case.scenario.rerouted):
            return False
        if self.case.history and probe in self.healthy.ways:
            return True
        if probe.ttl:
            return False
        is_gone = probe.target in self._given and node not in self._reached
        return is_gone or self._addressee(probe) in self._answering

    def _addressee(self, probe):
        """Whom the prober knows a probe to be for, and its protocol."""
        return self._given.get(probe.target, probe.target), probe.protocol

    @cached_property
    def _answering(self):
        return {self._addressee(probe) for probe in self.answered if not probe.ttl}

    @cached_property
    def _reached(self):
        return {to for way in self.open_ways for _, to in way.out}

    def _shares(self, dead):
        return self._survey(dead).answered_shares(self._arcs(dead))

    def _arcs(self, faults):
        return {arc for fault in faults for arc in fault.arrivals(self._topology)}

    def _survey(self, dead, stopping=None):
        """The survey of every known address, with routing as these faults leave it."""
        known = self._known
        survey = self._survey_of_given(dead, stopping)
        survey.probe(known)
        return survey

    @cached_property
    def _known(self):
        """The addresses that the operator gave, and those that traces show or showed."""
        known = {*self._given, *self._survey_of_given(self._dead).shown(self._arcs(self._dead))}
        if self.case.history:
            known |= self._survey_of_given(frozenset(), frozenset()).shown(set())
        return known

    def _survey_of_given(self, dead, stopping=None):
        staged = self.case.scenario
        routed_around = dead if staged.rerouted else self._dead
        routed_around |= self._stopping if stopping is None else stopping
        if routed_around not in self._surveys:
            faults = tuple(fault for fault in staged.faults if fault in routed_around)
            survey = self._surveys[routed_around] = Survey(replace(staged, faults=faults))
            survey.probe(self._given)
            if self.case.written:
                survey.steer(self._given, {fault.element for fault in self._dead})
        return self._surveys[routed_around]
