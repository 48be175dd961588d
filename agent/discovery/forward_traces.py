"""Traces from the station outward, for flows that do not reach their target."""

from msgspec.structs import replace

from agent.discovery.hop_queries import LARGEST_TTL, SILENT_RUN, HopQueries, HopReply, TraceTask
from agent.discovery.steps import TracedHop
from planner.measurements.probes import Probe


def trace_forward(queries: HopQueries, flow: Probe, path: list[TracedHop]) -> TraceTask[bool]:
    """Add the hops that answer to the path. Returns whether the last is the target after all."""
    while True:
        heard = _within_reach(queries, flow)
        if not (waiting := [probe for probe, reply in heard if not reply]):
            break
        yield waiting
    path += (TracedHop(r.hop, ttl) for ttl, (_, r) in enumerate(heard, 1) if r and r.hop)
    if (last := heard[-1][1]) and last.kind == "arrived":
        return True
    # An address that comes again with nothing new after it is a loop, or a refusal's sender.
    while path[-1].address in (hop.address for hop in path[:-1]):
        path.pop()
    return False


def _within_reach(queries: HopQueries, flow: Probe) -> list[tuple[Probe, HopReply | None]]:
    """The probes up to a few hops past the last new router, or up to the end of the way."""
    heard: list[tuple[Probe, HopReply | None]] = []
    reach, routers = SILENT_RUN, set()
    while len(heard) < min(reach, LARGEST_TTL):
        probe = replace(flow, ttl=len(heard) + 1)
        reply = queries.replies.get(probe)
        heard.append((probe, reply))
        if reply and reply.kind in ("arrived", "refused"):
            break
        if reply and reply.hop and reply.hop not in routers:
            routers.add(reply.hop)
            reach = len(heard) + SILENT_RUN
    return heard
