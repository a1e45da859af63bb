"""Format 1 to format 2: settings that release 0.1.0 kept in its code become parameters."""

from typing import Any

import numpy as np

# An estimator in a header: its "class", "parameters" and "fitted" attributes, as JSON values.
type Node = dict[str, Any]


def upgrade_estimator(node: Node, arrays: dict[str, np.ndarray]) -> None:
    """Rewrite one estimator of a format 1 file in format 2, in place.

    Parameters
    ----------
    node : dict
        The estimator's node. Its children are already upgraded.
    arrays : dict of str to ndarray
        The arrays of the archive, by entry name.
    """
    parameters, fitted = node["parameters"], node["fitted"]
    match node["class"]:
        case "VisualWords" if fitted:
            match parameters["detectors"]:
                case None:
                    fitted["detectors_"] = _make_detectors()
                case list() | {"tuple": _} as detectors:
                    fitted["detectors_"] = detectors
                case detector:
                    fitted["detectors_"] = [detector]
        case "FisherVectors":
            node.update(_make_encoder(**parameters))
            node["fitted"] = {"views_": _make_views(fitted, arrays)} if fitted else {}
        case "ImageClassifier" | "ImageClustering":
            parameters["encoder"] = _make_encoder(random_state=0, n_jobs=-1)
        case "PLSA":
            parameters.update(doc_topic_prior=1.0, topic_word_prior=1.0)
        case "ImageSearch":
            parameters.update(encoder="classic", adjust=parameters["feature"] != "tf-idf")
            fitted.update(dict.fromkeys(["encoder_", "projection_", "paths_"]) if fitted else {})


def _make_node(class_name: str, **parameters: object) -> Node:
    """Return the node of an unfitted estimator."""
    return {"class": class_name, "parameters": parameters, "fitted": {}}


def _make_detectors() -> list[Node]:
    """Return the default detectors of release 0.1.0."""
    return [
        _make_node("HarrisAffine", threshold=2.0, max_regions=None, max_rounds=10),
        _make_node("MSER", delta=5, max_variation=0.25, min_area=30, max_regions=None),
    ]


def _make_encoder(**parameters: object) -> Node:
    """Return an unfitted encoder with the views of release 0.1.0."""
    views = _make_views({}, {})
    return _make_node("ImageEncoder", views=views, model=None, max_side=400, **parameters)


def _make_views(fitted: Node, arrays: dict[str, np.ndarray]) -> list[Node]:
    """Return the texture, shape and region views, whose arrays format 1 stored stacked."""
    fine = _make_node("DenseGrid", step=4, cell=4, n_scales=2)
    coarse = _make_node("DenseGrid", step=2, cell=4, n_scales=5)
    sampling = {"max_aspect": 8, "thinning": 0}
    views = [
        _make_node("GridView", grid=fine, side=256, layout=1.0, focus=0.0, faint=0.15, **sampling),
        _make_node("GridView", grid=coarse, side=128, layout=5.0, focus=5.5, faint=0.5, **sampling),
        _make_node("RegionView", detectors=_make_detectors()),
    ]
    mixture = {"n_words": 64, "n_axes": 61, "power": 0.6, "equal_words": 1, "spread_weight": 1}
    for index, (view, share) in enumerate(zip(views, (0.3, 0.5, 0.2), strict=True)):
        view["parameters"].update(share=share, **mixture)
        for name, stacked in fitted.items():
            entry = f"{stacked['array']}_{index}"
            arrays[entry], view["fitted"][name] = arrays[stacked["array"]][index], {"array": entry}
    return views
