"""The noise levels of the network model: those that calibration may learn, and the fixed ones.

The prior of each kind of cause stands in its row of `planner.judgement.causes`.
"""

from msgspec import Struct


class Parameters(Struct, frozen=True):
    """The values that calibration may learn, with their defaults."""

    background_loss: float = 0.0005
    """The share of packets that a healthy element drops in one crossing."""
    element_loss: dict[str, float] = {}
    """The same, for elements that differ from `background_loss`."""
    prior: float = 0.001
    """The chance that an element has a fault in any one round."""
    element_prior: dict[str, float] = {}
    """The same, for elements that differ from `prior`."""
    escape: float = 0.002
    """The chance that a flow is untouched by a fault on its known path: the noise in q."""


UNTRACED_CROSSING = 0.9
"""The chance that a flow crosses the link that the costs say it does, until a trace shows it."""
MEASURED_ODDS = 30
"""How much likelier a measured step is than its equal-cost rivals, once the costs proved wrong."""
RULED_OUT_BRANCH = 0.1
"""A branch that a flow takes with less than this chance is one that it was seen not to take."""
SKIPPED_CROSSING = 0.9
"""The chance that a flow crosses routers which its trace skips, and not a link unknown."""
SHARED_WAY_BACK = 0.5
"""The chance that answers which return by an unknown way cross a given part of the way out."""
ADDRESS_UNROUTED = 0.85
"""Where routing carries no link addresses, the chance that a given one is out of reach."""
LINKS_NOT_NODE = 0.06
"""The chance that a router which seems dead has only lost the several links that were tried."""
OTHER_WAY = 0.01
"""The chance that a round trip crosses a part once where twice is believed, or the reverse."""
UNANSWERED_KIND = 0.3
"""The chance that a node ignores a kind of probe which it has not been seen to answer."""
PER_PACKET = 0.05
"""The chance that some routers balance equal-cost paths packet by packet."""
SHARE_PER_PACKET = 0.7
"""The share of the flows on equal-cost paths that then meet one."""
USUAL_DISPERSION = 1.25
"""The variance of a count of lost packets over a binomial one, until counts show otherwise."""
