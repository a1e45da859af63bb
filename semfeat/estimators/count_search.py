"""The index of ``ImageSearch`` for visual word counts."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from semfeat import PLSA, SemanticFeature
from semfeat._utils.arrays import normalise_l2
from semfeat._utils.types import Counts, Seed
from semfeat.topics.em import normalise

TOPIC_COUNTS = (4, 6, 8, 12, 16, 32)  # for n_topics=None


class CountIndexer:
    """Embed word counts as p(z|d), the semantic feature or tf-idf, centred on the collection.

    The cosines of centred p(z|d) give a higher mAP than the Hellinger distance.
    """

    feature: str | None
    n_topics: int | Sequence[int] | None
    adjust: bool
    random_state: Seed

    def _fit_counts(self, counts: Counts) -> np.ndarray:
        """Fit the feature to a collection's counts, and return the index."""
        weights, self.n_words_, self.models_ = self._weight_counts(counts), counts.shape[1], []
        if self.feature == "tf-idf":
            self.idf_ = TfidfTransformer().fit(weights).idf_
        else:
            model = SemanticFeature if self.feature == "semantic" else PLSA
            for z in np.ravel(TOPIC_COUNTS if self.n_topics is None else self.n_topics).tolist():
                self.models_ += [model(z, n_init=1, random_state=self.random_state).fit(weights)]
        self.means_ = [feature.mean(axis=0) for feature in self._compute_features(weights)]
        return self._describe_counts(counts)

    def _describe_counts(self, counts: Counts) -> np.ndarray:
        """Compute a row like those of the index for each row of counts: zeros if it has none."""
        features = self._compute_features(weights := self._weight_counts(counts))
        if self.adjust:
            features = [*map(normalise_l2, map(np.subtract, features, self.means_))]
        return normalise_l2(np.hstack(features)) * (weights.sum(axis=1) > 0)[:, None]

    def _weight_counts(self, counts: Counts) -> sparse.csr_array:
        """Take square roots if ``adjust`` is set, so that one repeated word cannot dominate."""
        weights = sparse.csr_array(counts, dtype=float)
        return weights.sqrt() if self.adjust else weights

    def _compute_features(self, weights: sparse.csr_array) -> list[np.ndarray]:
        """Compute the tf-idf matrix, or a matrix for each topic model."""
        if self.feature == "tf-idf":
            return [normalise_l2(weights.astype(np.float32).toarray() * np.float32(self.idf_))]
        return [normalise(np.asarray(model.transform(weights))) for model in self.models_]
