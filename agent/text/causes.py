"""The words for each mode of fault, and for each harmless kind of cause."""

from agent.words import milliseconds, percent
from planner.judgement.result import Candidate, Fault, HarmlessCause

MODE_WORDS = {
    "down": "is down",
    "blocked": "{reason}",
    "loop": "send packets in a loop",
    "lossy": "loses {loss}",
    "slow": "adds {delay}",
    "mtu": "drops packets of more than {mtu} bytes, and does not say so",
}
_PAST_WORDS = {"blocked": "blocking", "loop": "in a loop", "mtu": "dropping large packets"}
_REASON_WORDS = {
    "no-route": "has no route to some destinations",
    "filtered": "rejects the packets for some destinations",
    "silent": "drops the packets for some destinations, and does not say so",
}

_KIND_WORDS = {"way-back": "the"}

HARMLESS_WORDS = {
    "mute": "{name} not answering",
    "ignoring": "{name} ignoring such probes",
    "absent-router": "{name} being absent or not answering",
    "absent": "{name} being absent",
    "policing": "{name} limiting its answers",
    "filtered-address": "a filter on {name}",
    "filtered-link-addresses": "a filter on the link addresses of {name}",
    "unrouted-links": "unrouted link addresses",
    "refused-steering": "{name} refusing steering",
    "slow-answers": "{name} being slow to answer",
    "slow-steering": "{name} being slow with steered packets",
    "narrow-answers": "{name} ignoring large probes",
}


def effect_of(fault: Fault) -> str:
    """What a fault does, to follow its element's name: "is down", or "loses 20%"."""
    return MODE_WORDS[fault.mode].format(
        loss=percent(fault.loss),
        reason=_REASON_WORDS.get(fault.reason or ""),
        delay=delay_of(fault),
        mtu=fault.mtu,
    )


def past_words(mode: str) -> str:
    """A mode, to follow "was"."""
    return _PAST_WORDS.get(mode, mode)


def delay_of(fault: Fault) -> str:
    """Such as "75 ms (jitter 25 ms)"."""
    return f"{milliseconds(fault.delay or 0)} (jitter {milliseconds(fault.jitter or 0)})"


def words_for(candidate: Candidate) -> str:
    """A candidate with its kind, such as "link a--b" or "the way back from b"."""
    kind = "links" if candidate.is_set_of_tried_links else candidate.kind
    return f"{_KIND_WORDS.get(kind, kind)} {candidate.name}"


def name_of(cause: Fault | HarmlessCause) -> str:
    """A cause as a phrase, such as "the fault at a--b" or "b not answering"."""
    if isinstance(cause, Fault):
        return f"the fault at {cause.candidates[0].name}"
    return HARMLESS_WORDS[cause.kind].format(name=cause.name)
