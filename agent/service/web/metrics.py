"""`/metrics`. Every value is read from the service's state when Prometheus asks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any, get_args

from msgspec.structs import asdict
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from agent.alerts.outbox import DeliveryQueue
from agent.service.jobs import Scheduler
from agent.service.monitor import Monitor, Snapshot
from agent.service.node_figures import NodeFigures
from agent.service.web.health import Checks
from agent.service.web.server import Response
from agent.store.records import Incident
from planner.judgement.causes import MODES, Status

MAX_LABELLED_INCIDENTS = 100

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Collector(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def metrics_response(metrics: Iterable[Metric]) -> Response:
    """These metrics and the process's own, in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_Collector(metrics))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), _CONTENT_TYPE)


def _gauge(name: str, text: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    """A gauge. With labels, `values` has a key per series: a label's value, or a tuple of them."""
    return _family(GaugeMetricFamily, name, text, values, labels)


def _counter(name: str, text: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    return _family(CounterMetricFamily, name, text, values, labels)


def agent_metrics(checks: Checks, scheduler: Scheduler) -> Iterator[Metric]:
    """The agent's version, health checks and scheduled jobs."""
    yield _gauge("build_info", "The version that is running.", {_version(): 1}, "version")
    passing = {name: not problem for name, problem in checks.items()}
    yield _gauge("check_ok", "Whether each check of /healthz passes.", passing, "check")
    failures = {task: scheduler.failures[task] for task in scheduler.jobs}
    yield _counter("task_failures", "Runs of a scheduled job that failed.", failures, "task")
    overruns = {task: scheduler.overruns[task] for task in scheduler.jobs}
    yield _counter("task_overruns", "Starts left out while a job still ran.", overruns, "task")


def monitor_metrics(monitor: Monitor) -> Iterator[Metric]:
    """Rounds, packets, open incidents and the last verdict."""
    rounds = {status: monitor.rounds[status] for status in get_args(Status)}
    yield _counter("rounds", "Finished rounds, by verdict.", rounds, "status")
    packets = {end: monitor.packets[end] for end in ("answered", "lost", "not_sent")}
    yield _counter("packets", "Probe packets, by how they ended.", packets, "outcome")
    yield _gauge("interval_seconds", "The configured time between rounds.", monitor.config.interval)
    peers = monitor.sharing.team.live_stations if monitor.sharing else []
    yield _gauge("peers", "Other stations that share the work.", len(peers))
    yield from _incident_metrics(monitor.open_incidents)
    yield from _node_metrics(monitor.nodes)
    if latest := monitor.latest:
        yield from _round_metrics(latest)


def outbox_metrics(queues: Mapping[str, DeliveryQueue]) -> Iterator[Metric]:
    """Each receiver's waiting, delivered and dropped alerts."""
    waiting = {name: len(queue.waiting) for name, queue in queues.items()}
    yield _gauge("alerts_waiting", "Alerts in the outbox.", waiting, "receiver")
    delivered = {name: queue.delivered for name, queue in queues.items()}
    yield _counter("alerts_delivered", "Alerts that left the outbox.", delivered, "receiver")
    dropped = {name: queue.dropped for name, queue in queues.items()}
    yield _counter("alerts_dropped", "Alerts that were given up.", dropped, "receiver")


def _round_metrics(latest: Snapshot) -> Iterator[Metric]:
    result = latest.result
    finished = latest.at.timestamp()
    yield _gauge("last_round_timestamp_seconds", "When the last round finished.", finished)
    phases = asdict(result.seconds)
    yield _gauge("last_round_duration_seconds", "Its time, by phase.", phases, "phase")
    verdict = {status: status == result.status for status in get_args(Status)}
    yield _gauge("status", "1 for its verdict, 0 for the others.", verdict, "status")
    yield _gauge("elements", "Nodes and links in the topology.", len(latest.topology.elements))
    doubtful = {
        "unobserved": len(result.unobserved),
        "unverified": len(result.unverified),
        "not_answering": len(result.not_answering),
        "unreachable": len({name for fault in result.faults for name in fault.unreachable}),
    }
    yield _gauge("unchecked_elements", "Elements it could not vouch for.", doubtful, "reason")
    yield _gauge("route_changes", "Paths that were not as expected.", len(result.route_changes))
    if result.detectable_loss is not None:
        yield _gauge(
            "detectable_loss_ratio", "The least loss it could see.", result.detectable_loss
        )


def _node_metrics(nodes: Mapping[str, NodeFigures]) -> Iterator[Metric]:
    rtts = {name: each.rtt for name, each in nodes.items() if each.rtt is not None}
    yield _gauge("node_rtt_seconds", "The last round's median round trip.", rtts, "node")
    jitter = {name: nodes[name].jitter for name in rtts}
    yield _gauge("node_jitter_seconds", "Its usual change between rounds.", jitter, "node")
    sent = {name: each.sent for name, each in nodes.items()}
    yield _counter("node_pings", "Pings to each node.", sent, "node")
    lost = {name: each.lost for name, each in nodes.items()}
    yield _counter("node_pings_lost", "Those that it did not answer.", lost, "node")


def _incident_metrics(incidents: list[Incident]) -> Iterator[Metric]:
    counts = {mode: sum(each.mode == mode for each in incidents) for mode in MODES}
    yield _gauge("open_incidents", "Open incidents, silenced or not.", counts, "mode")
    gravest = sorted(incidents, key=lambda each: (-len(each.unreachable), -each.loss))
    labelled = {
        (each.element, each.worst, str(not each.announced).lower()): each
        for each in gravest[:MAX_LABELLED_INCIDENTS]
    }
    labels = ("element", "mode", "silenced")
    loss = {key: each.loss for key, each in labelled.items()}
    yield _gauge("incident_loss_ratio", "The loss of each open incident.", loss, *labels)
    delay = {key: each.delay or 0 for key, each in labelled.items()}
    yield _gauge("incident_delay_seconds", "The delay that each one adds.", delay, *labels)
    cut_off = {key: len(each.unreachable) for key, each in labelled.items()}
    yield _gauge("incident_unreachable_elements", "What each one cuts off.", cut_off, *labels)


def _family(
    kind: Callable[..., GaugeMetricFamily | CounterMetricFamily],
    name: str,
    text: str,
    values: float | Mapping[Any, float],
    labels: tuple[str, ...],
) -> Metric:
    family = kind(f"hopblame_{name}", text, labels=labels)
    series: Mapping[Any, float] = values if isinstance(values, Mapping) else {(): values}
    for key, value in series.items():
        family.add_metric(key if isinstance(key, tuple) else (key,), float(value))
    return family


@cache
def _version() -> str:
    return version("hopblame")
