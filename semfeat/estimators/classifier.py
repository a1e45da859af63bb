"""Semi-supervised image classification by balanced ridge regression (lesson 09)."""

from tempfile import TemporaryFile
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.class_weight import compute_sample_weight

from semfeat._utils.cache import hash_content
from semfeat._utils.parallel import iterate_chunks
from semfeat._utils.threads import limit_threads
from semfeat._utils.types import Labels
from semfeat.estimators import base, ridge
from semfeat.estimators.calibration import fit_calibration
from semfeat.estimators.graph import compute_cosines
from semfeat.estimators.self_training import run_self_training
from semfeat.features.picture import Picture, find_copies, report_all_broken_files
from semfeat.topics.scoring import SemiSupervisedClassifierMixin
from semfeat.topics.splits import Groups, encode_labels, get_groups, join_groups, turns

VIEW_WEIGHT_FACTOR = 4  # by which a view's weight may rise or fall
MAX_TUNING_SIZE = 600  # the most labelled samples that choose the views' weights
HOLD_OUT_STRIDE = 5  # past MAX_KERNEL_SIZE, one group in this many is held out for calibration
_INT16_SCALE = 32_000  # unit vectors are stored as int16, which converts faster than float16


class ImageClassifier(SemiSupervisedClassifierMixin, base.LinearEstimator):
    """Classify objects or scenes, from one label a class or from thousands, with nothing to tune.

    It is ridge regression on an ``ImageEncoder``'s vectors, in which every class has equal weight.
    Unlabelled images help when labels are few, and are ignored if they are of other classes. The
    model does not depend on the order of the images.

    Parameters
    ----------
    encoder : {"classic", "learned", "precomputed"} or ImageEncoder, default="classic"
        The source of the vectors. With ``"precomputed"``, pass a matrix in place of the images.
    random_state : int, RandomState or None, default=0
        The seed of the encoder.
    n_jobs : int or None, default=-1
        The number of workers that encode images. -1 uses every core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, which name the columns of ``predict_proba``.
    encoder_ : ImageEncoder or None
        The fitted encoder, or None for precomputed vectors.
    view_weights_ : ndarray of shape (n_views,)
        The factor on each view's share of the similarity.

    Examples
    --------
    >>> import semfeat as sf
    >>> vectors = [[0, 1], [0.1, 0.9], [1, 0], [0.9, 0.1]]
    >>> classifier = sf.ImageClassifier(encoder="precomputed")
    >>> classifier.fit(vectors, ["cat", None, "cup", None]).predict(vectors).tolist()
    ['cat', 'cat', 'cup', 'cup']
    """

    def fit(self, images: base.ImageInput, y: Labels, groups: Groups = None) -> Self:
        """Fit the encoder and the regression, and calibrate the probabilities.

        Parameters
        ----------
        images : iterable of ImageLike, or array-like of shape (n_images, n_features)
            The images, or their vectors if ``encoder="precomputed"``.
        y : array-like of shape (n_images,)
            The labels, with None or NaN for an unlabelled image.
        groups : array-like of shape (n_images,), optional
            Images with equal values are held out together. By default, the copies that it finds
            and an ``ImageSet``'s ``groups``.

        Returns
        -------
        ImageClassifier
            The fitted estimator.
        """
        samples = self._validate_images(images, reset=True)
        self.classes_, labels = encode_labels(y)
        if len(samples) != len(labels):
            raise ValueError(f"Got {len(samples)} images but {len(labels)} labels.")
        if encoder := self._make_encoder():
            encoder.check()  # a missing extra or network fails before any image is read
        with report_all_broken_files(samples, self.n_jobs):
            keys = [hash_content(x) if type(x) is np.ndarray else Picture(x).key for x in samples]
            copies = np.full(len(samples), None)
            if groups is None and self.encoder != "precomputed":
                labelled = [row for row in np.argsort(keys) if labels[row] >= 0]  # in content order
                copies[labelled] = find_copies([samples[row] for row in labelled], self.n_jobs)
        groups = join_groups(len(keys), keys, copies, get_groups(images, groups))
        if np.ptp(groups[labels >= 0]) == 0:  # holding the only group out would leave no samples
            groups = join_groups(len(keys), keys, copies)
        rows, groups = _order_samples(keys, labels, groups)
        labels, limit = labels[rows], base.MAX_KERNEL_SIZE
        vectors, is_labelled = self._fit_encoder(samples, rows[:limit]), labels >= 0
        if is_labelled.sum() <= limit:
            held_out, scores = None, self._fit_kernel(vectors, labels[:limit], groups[:limit])
        else:
            self._tune_view_weights(vectors[:MAX_TUNING_SIZE], labels, groups)
            del vectors  # 0.2 GB, and the stream encodes its own
            held_out = groups[is_labelled] % HOLD_OUT_STRIDE == 0
            scores = self._fit_stream(samples, rows[is_labelled], labels[is_labelled], held_out)
        calibration = fit_calibration(scores, labels[is_labelled], groups[is_labelled], held_out)
        self.inverse_temperature_ = calibration.inverse_temperature
        self.intercept_ += calibration.bias
        # Labelled flat images give their axis a coefficient of about 1/2. Without any, a flat
        # image is no evidence, so it gets the class frequencies.
        if np.abs(self.coef_[:, -1]).max() < 0.1:
            log_sizes = np.log(np.bincount(labels[is_labelled]))
            self.coef_[:, -1] = log_sizes / self.inverse_temperature_ - self.intercept_
        return self

    def _fit_kernel(
        self, vectors: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Fit in closed form, and return the held-out scores of the labelled samples."""
        kernel = self._compute_kernel(vectors, self._tune_view_weights(vectors, labels, groups))
        labelled = slice(np.count_nonzero(labels >= 0))
        dual_coef = np.zeros((len(labels), len(self.classes_)))
        known = labels[labelled], groups[labelled]
        dual_coef[labelled], scores = _fit_balanced_ridge(kernel[labelled, labelled], *known)
        if labels.min() < 0 and len(self.classes_) > 1:
            initial_scores = (kernel + 1) @ dual_coef + fit_calibration(scores, *known).bias
            new_coef, new_scores, weight = run_self_training(kernel, labels, groups, initial_scores)
            if weight == 0:  # the unlabelled samples are foreign, so they may not set the mean
                self.mean_ = vectors[labelled].mean(axis=0)
                return self._fit_kernel(vectors[labelled], *known)
            dual_coef += weight * (new_coef - dual_coef)
            scores += weight * (new_scores[labelled] - scores)
        self._set_coefficients(self._normalise_vectors(vectors), dual_coef)
        return scores

    def _fit_stream(
        self, samples: base.Samples, rows: np.ndarray, labels: np.ndarray, held_out: np.ndarray
    ) -> np.ndarray:
        """Fit iteratively, and return the scores of ``held_out`` from a second fit without it."""
        weights = compute_sample_weight("balanced", labels).astype(np.float32)
        with TemporaryFile() as file:  # the vectors are encoded once, and read in every iteration
            chunks = []
            for chunk in iterate_chunks(np.arange(len(rows)), base.CHUNK_SIZE):
                vectors = self._normalise_vectors(self._encode_rows(samples, rows[chunk]))
                vectors = np.insert(vectors, 0, 1, axis=1)  # the intercept
                np.save(file, np.rint(vectors * _INT16_SCALE).astype(np.int16))
                chunks.append(chunk)

            def read_chunks() -> ridge.Chunks:
                file.seek(0)
                return ((chunk, np.load(file) / np.float32(_INT16_SCALE)) for chunk in chunks)

            coef = ridge.solve_streaming_ridge(read_chunks, labels, weights, 1e-3)
            self.intercept_, self.coef_ = coef[0].astype(float), coef[1:].T
            coef = ridge.solve_streaming_ridge(read_chunks, labels, weights * ~held_out, 1e-2)
            return np.vstack([vectors[held_out[chunk]] @ coef for chunk, vectors in read_chunks()])

    def _tune_view_weights(
        self, vectors: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """Set ``view_weights_`` by the held-out loss, and return each view's Gram matrix."""
        grams = self._fit_view_weights(vectors)
        size = np.count_nonzero(labels[: min(len(vectors), MAX_TUNING_SIZE)] >= 0)
        known = pd.factorize(labels[:size])[0], groups[:size]

        @limit_threads()  # for so many small steps, threads cost more than they save
        def compute_loss(view_weights: np.ndarray) -> float:
            kernel = compute_cosines(grams[:, :size, :size], view_weights)
            return fit_calibration(_fit_balanced_ridge(kernel, *known)[1], *known).loss

        best_loss = compute_loss(self.view_weights_)
        for view in reversed(range(len(grams))) if len(grams) > 1 else ():
            for factor in VIEW_WEIGHT_FACTOR, 1 / VIEW_WEIGHT_FACTOR:
                view_weights = self.view_weights_.copy()
                view_weights[view] *= factor
                # Akaike's criterion: one more parameter must gain one nat.
                if (loss := compute_loss(view_weights)) < best_loss - 1:
                    best_loss, self.view_weights_ = loss, view_weights
                    break
        return grams


def _order_samples(
    keys: list[str], labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, in an order that only their content decides, and their groups."""
    table = pd.DataFrame({"label": labels, "key": keys}).drop_duplicates()
    table = table.sort_values(["label", "key"], ascending=False)
    rows = table.index[(table["label"] >= 0) | ~table["key"].duplicated()].to_numpy()
    # The classes alternate, two rows at a time, so every prefix is balanced and can be
    # cross-validated. The unlabelled rows come last.
    order = np.lexsort([turns(labels[rows]) // 2, labels[rows] < 0])
    return rows[order], pd.factorize(groups[rows])[0][order]


def _fit_balanced_ridge(
    kernel: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the dual coefficients and held-out scores of a regression with equal class weights."""
    one_hot = labels[:, None] == np.arange(labels.max() + 1)
    regression = ridge.KernelRidge(kernel, compute_sample_weight("balanced", labels), groups)
    targets = one_hot - 1 / one_hot.shape[1]
    # Holding a group out makes its class rarer, which lowers its score. This term restores it.
    group_sizes = np.bincount(groups)[groups, None]
    offsets = (one_hot - one_hot.mean(axis=0)) * group_sizes / (len(labels) - group_sizes).clip(1)
    offsets *= regression.predict_held_out(np.ones((len(labels), 1)))
    return regression.solve(targets), regression.predict_held_out(targets) + offsets
