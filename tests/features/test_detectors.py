import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from semfeat import MSER, HarrisAffine, describe, read_image
from semfeat.features import component_tree
from semfeat.features.adaptation import adapt
from semfeat.features.pyramid import build_pyramid
from semfeat.features.repeatability import repeatability

each_detector = pytest.mark.parametrize("detector", [HarrisAffine(), MSER()], ids=repr)


def test_each_level_has_its_nominal_blur(scene):
    image = scene(0)
    pyramid = build_pyramid(image)
    for n in range(6):
        sigma, stride = np.sqrt(2**n - 0.25), 2 ** (n // 2)
        expected = ndimage.gaussian_filter(image.astype(float), sigma)[::stride, ::stride]
        assert np.abs(pyramid.level(n) - expected)[6:-6, 6:-6].max() < 1


def make_gaussian_blob(covariance):
    points = np.moveaxis(np.mgrid[:160, :160][::-1], 0, -1) - [80, 76]
    blob = np.exp(-0.5 * np.einsum("...i,ij,...j", points, np.linalg.inv(covariance), points))
    return (40 + 200 * blob).round().astype(np.uint8)


@pytest.mark.parametrize("sigma", [2.5, 4, 7])
def test_selected_scale_equals_blob_sigma(sigma):
    strongest = HarrisAffine().detect(make_gaussian_blob(sigma**2 * np.eye(2)))[0]
    np.testing.assert_allclose(strongest.centres, [[80, 76]], atol=0.5)
    np.testing.assert_allclose(strongest.radii, 2 * sigma, rtol=0.1)


@pytest.mark.parametrize("axes", [(8, 4), (4, 9), (12, 4)])
def test_adaptation_recovers_blob_covariance(axes):
    rotation = np.array([[0.8, -0.6], [0.6, 0.8]])
    covariance = rotation @ np.diag(np.square(axes)) @ rotation.T
    pyramid = build_pyramid(make_gaussian_blob(covariance))
    ((_, _, a, c, d),) = adapt(pyramid, np.array([[80, 76, 5.0]]), max_rounds=10, wanted=1)
    error = np.linalg.solve(np.linalg.cholesky(covariance), [[a, 0], [c, d]])
    np.testing.assert_allclose(error, np.eye(2), atol=0.2)


@each_detector
def test_regions_follow_a_known_warp(scene, detector):
    image = scene(1, 300, 300)
    warp = np.array([[0.45, 0.2, 20], [-0.15, 1, 20], [0, 0, 1]])
    warped = cv2.warpPerspective(image, warp, (300, 300), borderValue=128)

    def compute_score(detector):
        regions = detector.detect(image), detector.detect(warped)
        return repeatability(*regions, warp, image.shape, image.shape)

    assert compute_score(detector) > 0.5
    assert compute_score(HarrisAffine(max_rounds=0)) < 0.3  # circles cannot follow it


@pytest.mark.parametrize(
    ("detector", "view", "target"),
    [(HarrisAffine(), 2, 0.65), (HarrisAffine(), 4, 0.45), (MSER(), 2, 0.70), (MSER(), 4, 0.55)],
)
@pytest.mark.slow
def test_repeatability_on_oxford_graf(real_data, detector, view, target):
    directory = real_data("oxford/graf")
    first, second = read_image(directory / "img1.png"), read_image(directory / f"img{view}.png")
    regions = detector.detect(first), detector.detect(second)
    homography = np.loadtxt(directory / f"H1to{view}p")
    assert repeatability(*regions, homography, first.shape, second.shape) >= target


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=9)))
def test_component_tree_equals_components_of_every_threshold(image):
    expected = set()
    for level in np.unique(image):
        labels, n = ndimage.label(image <= level)
        for y, x in (np.nonzero(labels == label) for label in range(1, n + 1)):
            expected.add((len(x), x.sum(), y.sum(), x @ x, x @ y, y @ y, image[y, x].max()))
    tree = component_tree.build_component_tree(image.copy(), 1)
    columns = [
        getattr(component_tree, name) for name in ("AREA", "X", "Y", "XX", "XY", "YY", "LEVEL")
    ]
    assert sorted(map(tuple, tree[:, columns])) == sorted(expected)
    parents = tree[tree[:-1, component_tree.PARENT]]
    assert (parents[:, component_tree.LEVEL] > tree[:-1, component_tree.LEVEL]).all()


@pytest.mark.parametrize("blur", [0.01, 1.5])
@pytest.mark.parametrize("side", [30, 150])
def test_mser_finds_a_square_once(side, blur):
    image = np.full((200, 200), 255, np.uint8)
    image[20 : 20 + side, 30 : 30 + side] = 0
    for polarity in image, 255 - image:
        regions = MSER().detect(cv2.GaussianBlur(polarity, (0, 0), blur))
        np.testing.assert_allclose(regions.centres, [[29.5 + side / 2, 19.5 + side / 2]], atol=0.1)
        np.testing.assert_allclose(regions.radii, side / np.sqrt(3), atol=0.1 + 3 * blur)


@each_detector
def test_edges_and_lines_have_no_degenerate_ellipse(detector):
    edge, line = np.zeros((2, 120, 120), np.uint8)
    edge[:, 60:] = line[60, 10:110] = 255
    assert len(detector.detect(edge)) == 0
    assert all(np.linalg.cond(frame) <= 10 for frame in detector.detect(line).frames)


@each_detector
@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (50, 1)])
def test_tiny_images_give_typed_empty_results(detector, shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    regions = detector.detect(image)
    assert regions.centres.shape == (0, 2) and regions.frames.shape == (0, 2, 2)
    assert describe(image, regions).shape == (0, 128)


@each_detector
def test_narrow_strip_has_regions(detector):
    strip = np.full((20, 400), 255, np.uint8)
    cv2.putText(strip, "bag of words " * 4, (2, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 0, 2)
    assert len(detector.detect(strip)) > 10


@each_detector
@given(image=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40)))
def test_any_image_gives_upright_regions_inside_it(detector, image):
    regions = detector.detect(image)
    assert ((regions.centres >= 0) & (regions.centres < image.shape[::-1])).all()
    assert (regions.frames[:, 0, 1] == 0).all() and (regions.radii > 0).all()


@each_detector
def test_max_regions_keeps_the_first(scene, detector):
    limited = type(detector)(max_regions=7).detect(scene(0))
    np.testing.assert_array_equal(limited.frames, detector.detect(scene(0)).frames[:7])
