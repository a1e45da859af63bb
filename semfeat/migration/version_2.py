"""Format 2 to format 3: new parameters and fitted attributes get the values that they had."""

import numpy as np

from semfeat.migration.version_1 import Node

_RENAMED = {"emphasis_": "view_weights_", "sharpness_": "inverse_temperature_"}
# The fitted attributes of an ImageSearch that format 2 left out where they did not apply.
_OPTIONAL = ("n_words_", "models_", "idf_", "means_", "mean_", "view_weights_", "signs_")


def upgrade_estimator(node: Node, arrays: dict[str, np.ndarray]) -> None:
    """Rewrite one estimator of a format 2 file in format 3, in place.

    Parameters
    ----------
    node : dict
        The estimator's node. Its children are already upgraded.
    arrays : dict of str to ndarray
        The arrays of the archive, by entry name.
    """
    parameters, fitted = node["parameters"], node["fitted"]
    fitted.update({new: fitted.pop(old) for old, new in _RENAMED.items() if old in fitted})
    match node["class"]:
        case "VisualWords" | "ImageEncoder" if fitted:
            fitted["intensity_range_"] = None
        case "LearnedPatches":
            parameters.update(config_checksum=None, precision="float32")
        case "ImageSearch" if fitted:
            fitted.update({name: fitted.get(name) for name in _OPTIONAL})
            fitted.update(sketch_size_=1024, spectral_weight_=1.2, quantisation_step_=None)
