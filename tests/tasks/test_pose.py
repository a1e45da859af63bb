import numpy as np
import pytest

import semfeat as sf
from semfeat.tasks.cleaning import rescale
from semfeat.tasks.documents import sample_pages
from semfeat.tasks.pose import Pose, find_pose

PAGES, _ = sample_pages()


@pytest.mark.parametrize("name", PAGES.names)
@pytest.mark.parametrize("turns", range(4))
@pytest.mark.slow
def test_pose_is_detected_at_any_scale_and_border(name, turns):
    rng = np.random.default_rng([turns, len(name)])
    page = rescale(sf.read_image(PAGES[PAGES.names.index(name)]), rng.uniform(0.7, 1.3))
    page = np.pad(page, rng.integers(400), constant_values=rng.integers(60))
    assert find_pose(np.rot90(page, -turns)) == Pose(turns, False)
    assert find_pose(255 - np.rot90(page, -turns)) == Pose(turns, True)


@pytest.mark.slow
def test_pose_is_detected_under_speckle():
    page = 255 - np.rot90(sf.read_image(PAGES[0]))
    page[np.random.default_rng(0).random(page.shape) < 0.05] = 255
    assert find_pose(page) == Pose(3, True)


@pytest.mark.slow
def test_page_without_text_gets_identity_pose():
    photos = [rescale(sf.read_image(path), 3) for path in sf.load_images("clutter")[::20]]
    stars = np.uint8(np.random.default_rng(0).random((300, 200)) < 0.01) * 255
    pages = [*photos, rescale(stars, 6), np.zeros((1, 1), np.uint8), np.zeros((2, 900), np.uint8)]
    assert {find_pose(page) for page in pages} == {Pose()}


@pytest.mark.parametrize("turns", range(4))
def test_restore_points_inverts_correction(turns):
    page = np.arange(35, dtype=np.uint8).reshape(5, 7)
    upright = Pose(turns).correct(page)
    x, y = Pose(turns).restore_points(np.argwhere(upright >= 0)[:, ::-1], upright.shape).T
    np.testing.assert_array_equal(page[y, x], upright.ravel())


@pytest.mark.slow
def test_pose_of_real_pages_is_detected(real_data):
    for n, path in enumerate(sf.load_images(real_data("documents") / "pages")[::2]):
        assert find_pose(np.rot90(sf.read_image(path), -n)) == Pose(n % 4)
