"""What one station tells the others after each round. What arrives is untrusted."""

import hashlib
import zlib
from functools import lru_cache
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from planner.judgement.across_stations import MAX_PACKETS, StationEvidence
from planner.measurements.observations import Observation
from planner.network.parts import parts_of
from planner.network.topology import Topology

VERSION = 1
MAX_BYTES = 2**20
"""The most that a NATS server passes on by default."""
MAX_UNPACKED_BYTES = 32 * 2**20
MAX_STATIONS = 64
MAX_FAULTS = 1000
MAX_LEGS = 256
MAX_SILENCE = 3600.0


class BadMessageError(Exception):
    """Why a message is ignored."""


class Message(Struct, frozen=True):
    """One station's latest round."""

    version: int
    topology: str
    """A digest of the nodes, links and costs."""
    serial: Annotated[str, Meta(max_length=64)]
    """Names this message, and no other."""
    heard: Annotated[tuple[str, ...], Meta(max_length=MAX_STATIONS)]
    """The serials of the latest messages that the sender had when its round began."""
    next_within: Annotated[float, Meta(gt=0, le=MAX_SILENCE)]
    """Seconds, after which the sender counts as silent."""
    suspects: Annotated[tuple[tuple[str, ...], ...], Meta(max_length=MAX_FAULTS)]
    """The candidates of each of its faults."""
    cut_off: frozenset[str]
    evidence: StationEvidence = field(name="testimony")

    @property
    def station(self) -> str:
        return self.evidence.station


class _Versioned(Struct):
    version: int


def encode(message: Message) -> bytes:
    return zlib.compress(msgspec.json.encode(message))


def decode(packed: bytes, topology: Topology) -> Message:
    """The message, checked against the topology. Raises `BadMessageError`."""
    try:
        unpacker = zlib.decompressobj()
        text = unpacker.decompress(packed[:MAX_BYTES], MAX_UNPACKED_BYTES)
        if not unpacker.eof:
            raise BadMessageError("is cut short or past the size limit")
        if msgspec.json.decode(text, type=_Versioned).version != VERSION:
            raise BadMessageError(f"is not of version {VERSION}; run one release on every station")
        message = msgspec.json.decode(text, type=Message)
    except (zlib.error, ValueError, msgspec.DecodeError, RecursionError):
        raise BadMessageError("is malformed") from None
    if message.topology != digest_of(topology):
        raise BadMessageError("comes from a station with another topology; give all the same file")
    if not _makes_sense(message, topology):
        raise BadMessageError("names unknown elements or impossible counts")
    return message


@lru_cache(maxsize=2)
def digest_of(topology: Topology) -> str:
    """A digest that ignores `station`, the order of the file and how names resolve."""
    links = sorted(
        (link.name, sorted(zip(link.ends, link.cost, strict=True)), link.standby)
        for link in topology.links.values()
    )
    return hashlib.sha256(msgspec.json.encode([sorted(topology.nodes), links])).hexdigest()


@lru_cache(maxsize=2)
def _known_parts(topology: Topology) -> set[str]:
    return parts_of(topology, topology.elements) | topology.links.keys()


def _makes_sense(message: Message, topology: Topology) -> bool:
    evidence, known = message.evidence, _known_parts(topology)
    return (
        evidence.station in topology.nodes
        and known.issuperset([*evidence.clean, *evidence.pinned, *message.cut_off])
        and all(
            name in topology.links or name in topology.nodes
            for names in message.suspects
            for name in names
        )
        and all(seen.counts_packets and seen.lost for seen in evidence.losses)
        and all(seen.signal != "delivery" for seen in evidence.degraded)
        and all(_is_possible(seen, known) for seen in (*evidence.losses, *evidence.degraded))
    )


def _is_possible(seen: Observation, known: set[str]) -> bool:
    return (
        0 <= seen.answered <= seen.sent <= MAX_PACKETS
        and seen.sent > 0
        and known.issuperset(seen.stop.routers if seen.stop else ())
        and 0 < len(seen.legs) <= MAX_LEGS
        and known.issuperset(
            [seen.target, *seen.pinned, *seen.doubted, seen.address_link or seen.target]
        )
        and all(
            part in known and 0 < chance <= 1 for leg in seen.legs for part, chance in leg.items()
        )
        and all(map(seen.chance_of, (*seen.pinned, *seen.doubted)))
    )
