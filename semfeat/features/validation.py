"""Validation of the numeric parameters of detectors, sources and views."""

import math
from dataclasses import fields
from numbers import Integral, Real
from typing import get_args

from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar


def validate_parameters(estimator: BaseEstimator, **minimums: float) -> None:
    """Check each ``int`` and ``float`` field of a dataclass against its annotation.

    Parameters
    ----------
    estimator : BaseEstimator
        An instance of a dataclass. A field can be None only if its annotation allows that.
    **minimums : float
        Inclusive lower bounds, by field name. The default is 1 for ``int`` and 0 for ``float``.

    Raises
    ------
    TypeError, ValueError
        If a value has the wrong type, is not finite, or is below its bound.
    """
    for field in fields(estimator):
        types, value = get_args(field.type) or [field.type], getattr(estimator, field.name)
        if (int in types or float in types) and not (value is None and type(None) in types):
            number_type, minimum = (Integral, 1) if int in types else (Real, 0)
            check_scalar(value, field.name, number_type, min_val=minimums.get(field.name, minimum))
            if not math.isfinite(value):
                raise ValueError(f"{field.name}={value} must be finite.")
