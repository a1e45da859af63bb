import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat.display.gallery import plot_image, plot_images
from semfeat.features.extraction import extract
from semfeat.features.picture import Picture
from semfeat.topics.scoring import matched_accuracy

TINTS = np.array([[50, -14, -59], [-50, 14, 59], [0, 0, 0]])  # none changes the grey


def apply_tint(grey, tint_index):
    return (grey[..., None] // 2 + 64 + TINTS[tint_index]).astype(np.uint8)


@pytest.fixture(scope="module")
def tinted_images(scene):
    return [apply_tint(scene(seed, 90, 120), seed % 2) for seed in range(16)], np.arange(16) % 2


def test_patch_has_its_cielab_colour_and_original_position():
    image = np.zeros((400, 800, 3), np.uint8)
    image[:, :400, 0] = image[:, 400:, 2] = 255
    regions, rows, _ = extract(Picture(image, 400), sf.ColourPatches())
    expected = np.where(
        regions.centres[:, :1] < 400, [53.24, 80.09, 67.20], [32.30, 79.19, -107.86]
    )
    np.testing.assert_allclose(rows[:, :3], expected * [0.5, 1, 1] / 100, atol=0.005)
    assert len(regions) == 144 and rows[:, 3:].max() < 0.01
    np.testing.assert_allclose(regions.centres.mean(axis=0), [400, 200], atol=3)


@pytest.mark.slow
def test_estimators_separate_classes_of_equal_luma(tinted_images, tmp_path):
    images, labels = tinted_images
    words = sf.VisualWords([sf.HarrisAffine(), sf.ColourPatches()], n_words=[10, 8])
    topics = make_pipeline(words, sf.PLSA(2, random_state=0), sf.CPClassifier())
    for model in topics, sf.ImageClassifier():
        sf.save(model.fit(images[:8], labels[:8]), tmp_path / "model.npz")
        assert sf.load(tmp_path / "model.npz").score(images[8:], labels[8:]) == 1
    assert matched_accuracy(labels, sf.ImageClustering(2).fit_predict(images)) == 1
    assert sf.ImageSearch().fit(images).evaluate(labels, k=3)["precision@3"] > 0.9


def test_default_words_ignore_colour(tinted_images):
    words = sf.VisualWords(n_words=5).fit(tinted_images[0][:3])
    colour, grey = words.transform(
        [tinted_images[0][0], sf.read_image(tinted_images[0][0])]
    ).toarray()
    assert colour.tolist() == grey.tolist()


@pytest.mark.slow
def test_greyness_does_not_determine_cluster_or_class():
    sample = sf.load_images("sample")[80::2]
    is_grey = np.arange(40) % 2 == 0
    images = [
        apply_tint(sf.read_image(p), 2 if g else 0) for p, g in zip(sample, is_grey, strict=True)
    ]
    assert matched_accuracy(sample.labels, sf.ImageClustering(2).fit_predict(images)) > 0.85
    encoder = sf.ImageEncoder().fit(images)
    colours = encoder.transform(images)[:, -encoder.views_[-1].width :]
    assert not colours[is_grey].any() and np.abs(colours.mean(axis=0)).max() < 1e-4

    # All the cats are grey in training, and all the cups coloured. Then they swap.
    training, swapped = (
        [apply_tint(sf.read_image(path), 2 * ((n < 20) == cats)) for n, path in enumerate(sample)]
        for cats in (True, False)
    )
    model = sf.ImageClassifier().fit(training[::2], sample.labels[::2])
    assert model.score(swapped[1::2], sample.labels[1::2]) > 0.8


@pytest.mark.parametrize("mode", ["RGB", "P", "RGBA"])
def test_file_array_and_pillow_image_give_equal_rgb(tinted_images, tmp_path, mode):
    image = Image.fromarray(tinted_images[0][0]).convert(mode)
    image.save(tmp_path / "a.png")
    expected = np.asarray(image.convert("RGB"))
    for source in tmp_path / "a.png", image, expected:
        np.testing.assert_array_equal(Picture(source).rgb, expected)


@pytest.mark.slow
def test_plots_patches_and_pages_are_in_colour(tinted_images, tmp_path):
    orange = tinted_images[0][0]
    words = sf.VisualWords(sf.ColourPatches(), 2).fit([orange])
    Image.fromarray(cv2.resize(orange, (600, 450))).save(tmp_path / "page.pdf")
    displayed = [
        figure.axes[0].images[0].get_array()
        for figure in (plot_image(orange), plot_images([orange]))
    ]
    displayed += [
        *words.patches([orange], [0], colour=True),
        *sf.read_pages(tmp_path / "page.pdf", True),
    ]
    assert all(pixels[..., 0].mean() > pixels[..., 2].mean() + 50 for pixels in displayed)
    assert words.patches([orange], [0])[0].shape == (8, 32, 32)
