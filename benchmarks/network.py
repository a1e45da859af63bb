"""The pass from files through the network, against a batched float32 timm script.

Needs the extra "learned", and collections/fruit under SEMFEAT_DATA. It runs on the device and in
the precision of SEMFEAT_DEVICE and SEMFEAT_PRECISION.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import batched

import joblib
import numpy as np
from measuring import make_comparison_row, time_call, use_empty_cache
from PIL import Image

import semfeat as sf
from semfeat._utils.arrays import normalise_l2
from semfeat._utils.parallel import map_images
from semfeat.features.devices import get_device, get_precision
from semfeat.features.picture import Picture
from semfeat.features.weights import DEFAULT_MODEL, find_weights
from semfeat.files import data_folder

BATCH_SIZE = 32


def make_timm_script(side, model=DEFAULT_MODEL):
    """Return a function from paths to patch vectors, which decodes on threads during each batch."""
    import timm
    import torch

    name, device = f"local-dir:{find_weights(model).directory}", get_device()
    network = timm.create_model(name, pretrained=True, img_size=side).eval().to(device)
    settings = {"input_size": (3, side, side), "crop_pct": 1, "crop_mode": "squash"}
    transform = timm.data.create_transform(**timm.data.resolve_data_config(settings, model=network))

    @torch.inference_mode()
    def compute_patches(paths):
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            inputs = pool.map(lambda path: transform(Image.open(path).convert("RGB")), paths)
            for batch in batched(inputs, BATCH_SIZE):  # noqa: B911
                tokens = network.forward_features(torch.stack(batch).to(device))
                yield from tokens[:, network.num_prefix_tokens :].cpu().numpy()

    return compute_patches


def compare_passes(paths, side, model=DEFAULT_MODEL):
    run_timm, patches = make_timm_script(side, model), sf.LearnedPatches(model, side)

    def run_semfeat(paths):
        with use_empty_cache():
            return list(map_images(lambda path: patches.compute_outputs(Picture(path))[1], paths))

    is_cpu = get_device() == "cpu"
    warm_up = paths[: 2 if is_cpu else None]  # loading, and a GPU's choice of kernels
    list(run_timm(warm_up)), run_semfeat(warm_up)
    peer_seconds, expected = time_call(lambda: list(run_timm(paths)), 20)
    seconds, actual = time_call(lambda: run_semfeat(paths), 20)
    products = [
        normalise_l2(a.astype("f").reshape(b.shape)) * normalise_l2(b)
        for a, b in zip(actual, expected, strict=True)
    ]
    cosine = np.mean([product.sum(axis=1).mean() for product in products])
    target = 2 if not is_cpu else 2.2 if get_precision() == "bfloat16" else 1.15
    work = f"{len(paths)} images, {side} px, {get_device()}, {get_precision()}"
    return make_comparison_row(work, "batched timm", (seconds, cosine), (peer_seconds, 1), target)


def run(model=DEFAULT_MODEL):
    paths = list(sf.load_images(data_folder() / "collections/fruit/test"))
    counts = {224: 64, 448: 32} if get_device() == "cpu" else {224: None, 448: None}
    return [compare_passes(paths[:count], side, model) for side, count in counts.items()]
