"""One whole scenario for each seed: a network, its habits and faults, and what the operator has."""

from dataclasses import dataclass
from random import Random

from msgspec.structs import replace

from agent.testbed.scenario import Scenario, StagedFault
from planner.network.topology import Topology
from tests.generated.habits import HABITS, lans_of
from tests.generated.modes import DUCT_SHARE, with_a_cut_duct, with_other_modes
from tests.generated.networks import STATION
from tests.generated.shapes import SHAPES, random_network

_FAULT_COUNTS = {0: 20, 1: 50, 2: 20, 3: 10}
_HISTORY_AGES = (None, None, 60, 86400)


@dataclass(frozen=True)
class Case:
    """A staged scenario, and all that the prober is told of it."""

    seed: int
    shape: str
    scenario: Scenario
    habits: tuple[str, ...] = ()
    written: Topology | None = None
    """The operator's topology. Without one, the hosts are the targets."""
    history: float | None = None
    """How many seconds ago there was a run on the healthy network, if there was one."""

    @property
    def faults(self):
        """The staged faults, which leave out the optional hosts that are absent."""
        return tuple(fault for fault in self.scenario.faults if not self._is_absence(fault))

    @property
    def healthy(self):
        """The scenario before its faults. Optional hosts were present."""
        return replace(self.scenario, faults=())

    @property
    def hosts(self):
        """The hosts, each at the address by which the operator reaches it."""
        nodes = _from_outside(self.scenario).nodes.values()
        return [node for node in nodes if node.role == "host" and node.name != STATION]

    @property
    def targets(self):
        """The hosts as the operator types them."""
        return [_target(host) for host in self.hosts]

    @property
    def source(self):
        return self.scenario.topology.nodes[STATION].address

    @property
    def input(self):
        return ("topology" if self.written else "targets") + ("+history" if self.history else "")

    def _is_absence(self, fault):
        node = self.scenario.topology.nodes.get(fault.element)
        return bool(node and node.optional)


def generate(seed, *, only_loss=False):
    """The case of this seed. Each choice has a random source of its own, so that a change to one
    leaves the others as they were. With `only_loss`, every fault is dead or lossy."""

    def random(choice):
        return Random(f"{seed} {choice}")

    shape = random("shape").choice(list(SHAPES))
    network = random_network(shape, random("network"))
    network.is_described = random("input").random() < (0.25 if shape == "access" else 0.6)
    faults = _faults(network, random("faults"))
    scenario = Scenario(network.topology, faults, steering="none", lans=lans_of(network))
    habits = []
    for name, habit in HABITS.items():
        source = random(name)
        if source.random() < habit.chance and (fields := habit.fields(network, scenario, source)):
            scenario = replace(scenario, **fields)
            habits.append(name)
    if not only_loss:
        others = with_other_modes(scenario, faults, random("modes"))
        scenario = replace(scenario, faults=others + scenario.faults[len(faults) :])
        source = random("duct")
        if network.is_described and len(faults) < 2 and source.random() < DUCT_SHARE:
            scenario = with_a_cut_duct(scenario, source)
    written = _as_written(scenario, random("writing")) if network.is_described else None
    history = random("history").choice(_HISTORY_AGES)
    return Case(seed, shape, scenario, tuple(habits), written, history)


def _faults(network, random):
    """Hosts and their cables are many, so each is less often at fault than other elements."""
    hosts = set(network.with_role("host"))
    weights = {name: 1 if name in hosts else 3 for name in network.nodes if name != STATION}
    weights |= {name: 1 if hosts & set(link.ends) else 3 for name, link in network.links.items()}
    faults = []
    for _ in range(*random.choices(list(_FAULT_COUNTS), _FAULT_COUNTS.values())):
        [element] = random.choices(list(weights), weights.values())
        del weights[element]
        loss = 1.0 if random.random() < 0.55 else random.randint(15, 60) / 100
        link = network.links.get(element)
        toward = random.choice(link.ends) if link and random.random() < 0.25 else None
        faults.append(StagedFault(element, loss, toward))
    return tuple(faults)


def _from_outside(scenario):
    """The topology in which a host behind a port forward has its router's address."""
    nodes = dict(scenario.topology.nodes)
    for host, router in scenario.port_forwards.items():
        nodes[host] = replace(nodes[host], address=nodes[router].address)
        nodes[router] = replace(nodes[router], address=None)
    return replace(scenario.topology, nodes=nodes)


def _as_written(scenario, random):
    """The topology with or without its roles, link addresses and costs."""
    topology = _from_outside(scenario)
    node_blanks = {"role": None} if random.random() < 0.5 else {}
    link_blanks = {"cost": (1.0, 1.0)} if random.random() < 0.4 else {}
    if random.random() < 0.5:
        node_blanks["aliases"], link_blanks["addresses"] = (), (None, None)
    return replace(
        topology,
        nodes={name: replace(node, **node_blanks) for name, node in topology.nodes.items()},
        links={name: replace(link, **link_blanks) for name, link in topology.links.items()},
    )


def _target(host):
    if not host.probe:
        return host.address
    address = f"[{host.address}]" if ":" in host.address else host.address
    return f"{address}:{host.probe[1]}"
