import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

from semfeat import PLSA, ImageSet, estimate_prevalence

RESULTS = ["estimate", "low", "high"]


@pytest.fixture
def frame():
    """Forty images in uneven groups, with two topics and text metadata."""
    i = np.arange(40)
    groups = np.sqrt(4 * i).astype(int)
    sky = ((i * 37 % 41 + 1) / 50) ** 2 * np.array([1, 0.4, 1, 0.7])[groups % 4]
    metadata = {"path": i, "group": groups, "year": 1939 + (i * i + i // 7) % 5}
    metadata["site"] = np.array(list("abac"))[groups % 4]
    return pd.DataFrame(metadata).astype(str).assign(sky=sky, land=1 - sky)


def simulate_shares(rng, groups, weights):
    """Draw Dirichlet shares with a correlation of about 0.5 within groups."""
    first_rows = np.unique(groups, return_index=True)[1]
    draws = rng.gamma(weights / 2) + rng.gamma(weights[first_rows] / 2)[groups]
    return draws / draws.sum(axis=1, keepdims=True)


def test_table_matches_r(frame):
    # R 4.5.3. The CR2 errors and Satterthwaite degrees of freedom came from estimatr 1.0.6's
    # lm_robust, the pooled variance from dense matrices, and the Wilson bounds from uniroot.
    table = estimate_prevalence(frame, frame, "site")
    assert list(table) == ["topic", "level", "image_count", *RESULTS, "p_adjusted"]
    assert table.topic.tolist() == ["sky"] * 3 + ["land"] * 3
    assert table.image_count.tolist() == [25, 6, 9] * 2
    expected = [
        [0.16115200, 0.07790434, 0.30402671],
        [0.13333333, np.nan, np.nan],  # two groups
        [0.27141333, 0.12627680, 0.48984137],
    ]
    assert_allclose(table[RESULTS][:3], expected, atol=1e-6)


def test_standardised_shares_match_r(frame):
    # The mean of predict(glm(sky ~ site + year, quasibinomial)) with one column held constant.
    table = estimate_prevalence(frame, frame, "site", adjust_for="year")
    assert_allclose(table.estimate[:3], [0.16104495, 0.13306332, 0.27216012], atol=1e-6)
    table = estimate_prevalence(frame, frame, "year", adjust_for=["site"])
    expected = [0.17687155, 0.17949566, 0.18214966, 0.18483362, 0.18754761]
    assert_allclose(table.estimate[:5], expected, atol=1e-6)
    assert table.level[:5].tolist() == [1939, 1940, 1941, 1942, 1943]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["category", float])
def test_coverage_and_false_positive_rate_with_15_groups(dtype):
    rng, coverages, false_positives = np.random.default_rng(0), [], []
    group_values = np.repeat([0, 1, 2], [8, 4, 3])
    for _ in range(100):
        groups = np.arange(15).repeat(1 + rng.multinomial(45, rng.dirichlet([4] * 15)))
        shares = simulate_shares(rng, groups, np.full((60, 5), 0.3))
        metadata = pd.DataFrame({"x": group_values[groups], "group": groups}).astype({"x": dtype})
        table = estimate_prevalence(shares, metadata, "x")
        coverages.append(((table.low <= 0.2) & (table.high >= 0.2)).mean())
        false_positives.append(table.p_adjusted.min() < 0.05)
    assert 0.92 <= np.mean(coverages) <= 0.98
    assert np.mean(false_positives) <= 0.07


def test_adjustment_removes_a_confounded_effect():
    rng = np.random.default_rng(0)
    is_late = rng.random(400) < 0.4
    years = rng.integers(0, 4, 400) + 2 * is_late
    means = expit(0.5 * years - 3)
    shares = rng.beta(4 * means, 4 * (1 - means))[:, None]
    metadata = pd.DataFrame({"is_late": is_late, "year": years})
    assert estimate_prevalence(shares, metadata, "is_late").p_adjusted[0] < 1e-4
    table = estimate_prevalence(shares, metadata, "is_late", ["year"])
    assert table.p_adjusted[0] > 0.05
    assert (table.low < means.mean()).all() and (table.high > means.mean()).all()
    assert estimate_prevalence(shares, metadata, "year", ["is_late"]).p_adjusted[0] < 1e-4


def test_confounded_columns_are_named(frame):
    with pytest.raises(ValueError, match=r"by='site' cannot be separated from .*'group'"):
        estimate_prevalence(frame, frame.astype({"group": "category"}), "site", ["group"])


def test_redundant_covariates_change_nothing(frame):
    metadata = frame.assign(copy=frame.year, constant="1", country="US")
    table = estimate_prevalence(frame, metadata, "site", ["year", "copy", "constant", "country"])
    assert_frame_equal(table, estimate_prevalence(frame, frame, "site", "year"))


def test_copies_within_groups_add_no_precision(frame):
    copies = pd.concat([frame] * 5, ignore_index=True)
    table = estimate_prevalence(copies, copies, "site", groups="path")
    expected = estimate_prevalence(frame, frame, "site", groups="path")
    assert_allclose(table[[*RESULTS, "p_adjusted"]], expected[[*RESULTS, "p_adjusted"]], atol=1e-6)


def test_every_form_of_input_gives_one_table(frame):
    expected = estimate_prevalence(frame, frame, "site", groups="group")
    images = ImageSet(frame.path, groups=frame.group)
    images.columns = frame[["site"]]
    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    topics, ungrouped = frame[["sky", "land"]], shuffled.drop(columns="group")
    for shares, metadata, groups in [
        (frame, frame, None),
        (topics, images, None),
        (frame, shuffled, None),
        (frame, ungrouped, None),
        (frame, ungrouped, shuffled.group.tolist()),
        (frame, ungrouped, shuffled.group),
        (frame.set_index("path"), shuffled.set_index("path"), None),
    ]:
        assert_frame_equal(estimate_prevalence(shares, metadata, "site", groups=groups), expected)


@pytest.mark.slow
def test_plsa_shares_give_level_means(frame):
    counts = np.random.default_rng(0).poisson(1, (40, 12))
    shares = PLSA(3, random_state=0).fit_transform(counts)
    expected = pd.DataFrame(shares).groupby(frame.site).mean().T.to_numpy().ravel()
    assert_allclose(estimate_prevalence(shares, frame, "site").estimate, expected, atol=1e-6)


def test_topics_may_be_named_like_metadata(frame):
    frame = frame.drop(columns="group").rename(columns={"sky": "group", "land": "label"})
    table = estimate_prevalence(frame, frame, "site")
    assert table.topic.unique().tolist() == ["group", "label"]


def test_missing_groups_are_independent(frame):
    expected = estimate_prevalence(frame, frame, "site", groups="path")
    assert_frame_equal(estimate_prevalence(frame, frame, "site", groups=["", None] * 20), expected)


@pytest.mark.parametrize("by, adjust_for", [("site", "year"), ("year", "site")])
def test_missing_values_are_counted(frame, by, adjust_for):
    frame.loc[:2, "year"], frame.loc[2:4, "site"] = ["", "NA", None], [" ", "", None]
    table = estimate_prevalence(frame, frame, by, adjust_for)
    assert table.image_count[table.level.isna()].tolist() == [5, 5]
    expected = estimate_prevalence(frame[5:], frame[5:], by, adjust_for)
    assert_frame_equal(table.dropna(subset="level").reset_index(drop=True), expected)


def test_dates_give_the_trend_of_their_day_numbers(frame):
    days = np.arange(40) ** 2
    dates = pd.Series(pd.to_datetime(days, unit="D", origin="1939-01-01"))
    metadata = frame.assign(day=days, date=dates, text=dates.dt.strftime("%Y-%m-%d"))
    expected = estimate_prevalence(frame, metadata, "day")
    for by in ["date", "text"]:
        table = estimate_prevalence(frame, metadata, by)
        assert_allclose(table[RESULTS], expected[RESULTS], atol=1e-6)
        assert table.level.isin(dates).all() and table.image_count.sum() == 2 * 40


def test_category_dtype_gives_levels_in_its_order(frame):
    frame["year"] = pd.Categorical(frame.year, ["1950", "1943", "1942", "1941", "1940", "1939"])
    table = estimate_prevalence(frame, frame, "year")
    assert_allclose(table.estimate[:5], frame.groupby("year", observed=True).sky.mean(), atol=1e-6)


def test_levels_of_one_group_are_not_tested(frame):
    table = estimate_prevalence(frame, frame, "site", groups="site")
    assert table.estimate.notna().all()
    assert table[["low", "high", "p_adjusted"]].isna().all(axis=None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("by, adjust_for", [("site", None), ("site", "year"), ("year", "site")])
def test_constant_and_absent_topics_stay_in_range(frame, by, adjust_for):
    frame = frame.assign(zero=0.0, one=1.0, half=0.5, local=frame.sky * (frame.site == "a"))
    table = estimate_prevalence(frame, frame, by, adjust_for, groups="path").set_index("topic")
    assert table[RESULTS].stack().between(0, 1).all()
    assert (table.low <= table.estimate).all() and (table.estimate <= table.high).all()
    assert (table.p_adjusted[["zero", "one", "half"]] == 1).all()


def test_invalid_input_names_the_cause(frame):
    shares = frame[["sky", "land"]]
    for arguments, message in [
        ((shares, frame, "place"), "no column 'place'"),
        ((shares.to_numpy()[1:], frame, "site"), "39 rows, but metadata has 40"),
        ((shares, frame[::-1], "site"), "differ in their index"),
        ((frame, frame[1:], "site"), "differ in their paths"),
        ((shares, frame, "site", None, frame.group[::-1]), "index of metadata"),
        ((shares, frame, "site", None, [1, 2]), "40 rows"),
        ((shares.assign(sky=np.nan), frame, "site"), r"columns \['sky'\]"),
        ((shares * 100, frame, "site"), "from 0 to 1"),
        ((frame[["path"]], frame, "site"), "no float columns"),
        ((shares, frame.assign(site="a"), "site"), "at least 2 distinct values"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate_prevalence(*arguments)
