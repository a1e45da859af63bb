import os
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import semfeat as sf
from semfeat._utils.cache import hash_content, load_or_compute
from semfeat.encoders import fisher_views
from semfeat.encoders.fisher_views import RegionView
from semfeat.features import kmeans, picture, sift
from semfeat.features.extraction import extract
from semfeat.features.picture import Picture


def spy_on(module, name):
    return mock.patch.object(module, name, wraps=getattr(module, name))


def test_fast_decoding_is_not_cached(files, cache, monkeypatch):
    monkeypatch.setattr(picture, "MIN_CACHED_SECONDS", 60)
    uncached = Picture(files[0]).rgb
    assert not cache.exists()
    monkeypatch.setattr(picture, "MIN_CACHED_SECONDS", 0)
    assert (Picture(files[0]).rgb == uncached).all() and len([*cache.iterdir()]) == 1


@pytest.mark.slow
def test_new_settings_reuse_cached_stages(files, cache, monkeypatch):
    monkeypatch.setattr(picture, "MIN_CACHED_SECONDS", 0)
    with spy_on(sift, "to_descriptors") as described, spy_on(picture, "read_reduced") as decoded:
        sf.VisualWords(n_words=5).fit(files[:4])  # as if interrupted
        sf.VisualWords(n_words=8).fit_transform(files)
        assert described.call_count == 2 * len(files)
        sf.VisualWords(sf.MSER(delta=3), 8, max_side=100).fit(files)
        assert described.call_count == 3 * len(files) and decoded.call_count == len(files)


@pytest.mark.slow
def test_grid_search_fits_each_vocabulary_once(files, cache):
    model = make_pipeline(
        sf.VisualWords(sf.MSER(), 8), sf.SemanticFeature(), KNeighborsClassifier(1)
    )
    grid = {"semanticfeature__n_components": [2, 3], "semanticfeature__threshold": [0, 0.1]}
    with spy_on(kmeans, "ThreadPoolExecutor") as fitted:
        GridSearchCV(model, grid, cv=3, refit=False).fit(files, [0, 1] * 3)
    assert fitted.call_count == 3


def test_edited_image_with_same_size_and_mtime_is_reread(scene, tmp_path, cache):
    path = tmp_path / "edited.bmp"
    for seed in 0, 1:
        Image.fromarray(scene(seed)).save(path)
        os.utime(path, (1e9, 1e9))
        regions = extract(Picture(path), sf.MSER()).regions
        np.testing.assert_array_equal(regions.centres, sf.MSER().detect(scene(seed)).centres)


def test_truncated_entry_is_recomputed(files, cache):
    expected = extract(Picture(files[0]), sf.MSER()).descriptors
    for length in 500, 40, 0:
        for entry in cache.iterdir():
            entry.write_bytes(entry.read_bytes()[:length])
        np.testing.assert_array_equal(extract(Picture(files[0]), sf.MSER()).descriptors, expected)


def test_corrupt_cache_entry_is_recomputed(cache):
    compute = mock.Mock(return_value=[np.arange(1, 9, dtype=np.uint8)])
    load_or_compute(("key",), compute)
    (entry,) = cache.iterdir()
    intact = entry.read_bytes()
    flipped = [intact[:n] + bytes([intact[n] ^ 1]) + intact[n + 1 :] for n in range(len(intact))]
    load_or_compute(("other",), lambda: [np.zeros(8, np.uint8)])
    (other,) = set(cache.iterdir()) - {entry}
    for corrupt in [*flipped, intact[:-8] + bytes(8), bytes(len(intact)), other.read_bytes()]:
        entry.write_bytes(corrupt)
        compute.reset_mock()
        for _ in range(2):
            assert load_or_compute(("key",), compute)[0].tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
        assert compute.call_count == 1


def test_eviction_respects_limit_and_unrelated_files(cache, monkeypatch):
    monkeypatch.setenv("SEMFEAT_CACHE_GB", "0.001")
    cache.mkdir(parents=True)
    (cache / "unrelated.npy").write_text("keep")
    for n in range(100):
        load_or_compute((n,), lambda: [np.zeros(5000)])
        assert sum(entry.stat().st_size for entry in cache.iterdir()) <= 1e6
    assert (cache / "unrelated.npy").exists()
    assert load_or_compute((0,), lambda: [np.ones(1)])[0].tolist() == [1]


def test_unwritable_cache_is_ignored(files, cache):
    cache.parent.write_text("a file, where the directory should be")
    assert len(extract(Picture(files[0]), sf.MSER()).regions) > 0


@pytest.mark.slow
def test_concurrent_processes_read_only_complete_entries(cache):
    script = """if True:
        import numpy as np
        from semfeat._utils.cache import load_or_compute
        for n in range(1500):
            (array,) = load_or_compute((n % 40,), lambda: [np.full(5000, n % 40)])
            assert array.shape == (5000,) and (array == n % 40).all()
    """
    environment = os.environ | {"SEMFEAT_CACHE_GB": "0.001"}
    runs = [subprocess.Popen([sys.executable, "-c", script], env=environment) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]


class CountingSource:
    """A source of descriptors that counts its calls."""

    storage, calls = np.float16, 0

    def cache_key(self):
        return "three dots"

    def find(self, picture, root):
        CountingSource.calls += 1
        return sf.Regions(np.zeros((3, 2)), np.ones((3, 2, 2))), np.full((3, 5), -1000.3)


def test_source_sets_cache_key_and_storage_dtype(files, cache):
    first, second = (extract(Picture(files[0]), CountingSource()).descriptors for _ in range(2))
    assert CountingSource.calls == 1 and (first == -1000.5).all() and (second == first).all()


def test_detector_subclass_gets_grey_pixels_and_is_not_cached(files, cache):
    class Strongest(sf.HarrisAffine):
        def detect(self, grey):
            assert grey.dtype == np.uint8
            return super().detect(grey)[:region_count]

    for region_count in 1, 2:
        assert len(extract(Picture(files[0]), Strongest()).regions) == region_count


@pytest.mark.slow
def test_vector_cache_key_covers_settings_and_skips_custom_detectors(files, cache, monkeypatch):
    class CustomMSER(sf.MSER):
        pass

    builtin_view, custom_view = (RegionView([kind()], n_words=2) for kind in (sf.MSER, CustomMSER))
    encoder = sf.ImageEncoder([builtin_view, custom_view]).fit(files)
    first = encoder.transform(files)
    with spy_on(fisher_views, "gradients") as gradients:
        assert np.array_equal(encoder.transform(files), first)
        assert gradients.call_count == len(files)
    encoder.views_[0].power = 1.0
    changed = encoder.transform(files)
    monkeypatch.setenv("SEMFEAT_CACHE_GB", "0")
    assert np.array_equal(encoder.transform(files), changed) and not np.allclose(changed, first)


def test_memoised_hash_is_invalidated_by_edit(tmp_path, monkeypatch):
    file, now = tmp_path / "a", time.time()
    file.write_text("one")
    monkeypatch.setattr(time, "time", lambda: now + 60)
    first, dates = hash_content(file), (file.stat().st_atime_ns, file.stat().st_mtime_ns)
    time.sleep(0.05)
    file.write_text("two")
    os.utime(file, ns=dates)
    assert hash_content(file) != first
