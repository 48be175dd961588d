"""How well each rate of loss at one place fits the packet counts, and which fits best."""

from collections.abc import Sequence

import numpy as np

from diagnosis.model import Floats
from planner.judgement.causes import Cause
from planner.judgement.count_model import RATES, CountModel
from planner.judgement.hypothesis import Hypothesis

_HALF_CHI_SQUARED_95 = 1.92


def fit_loss(
    model: CountModel, cause: Cause, others: Sequence[Cause]
) -> tuple[float, tuple[float, float]]:
    """The likeliest loss per crossing, and its 95% likelihood-ratio interval."""
    score = loss_gains(model, cause, others, RATES)
    plausible = np.flatnonzero(score >= score.max() - _HALF_CHI_SQUARED_95)
    low, high = RATES[np.clip([plausible[0] - 1, plausible[-1] + 1], 0, len(RATES) - 1)]
    return round(float(RATES[score.argmax()]), 4), (round(float(low), 4), round(float(high), 4))


def loss_gains(model: CountModel, cause: Cause, others: Sequence[Cause], losses: Floats) -> Floats:
    """The log of how much likelier a cause makes the counts at each loss, given the others."""
    rest = Hypothesis(model, others, model.met_by([cause]))
    return np.asarray(rest.gains(model.pairs_of(cause), 1, losses)[0])
