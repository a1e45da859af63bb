"""The classes that a model file may hold, and the attributes that a fitted one must have."""

# A file names a key of this table, and so cannot import a module of its author's choice.
CLASSES = {
    "CellColours": "semfeat.features.cell_descriptors",
    "CellTextures": "semfeat.features.cell_descriptors",
    "SoftVocabulary": "semfeat.estimators.image_topics.soft_words",
    "ImageTopics": "semfeat.estimators.image_topics.estimator",
    "ColourPatches": "semfeat.features.colour",
    "ColourView": "semfeat.encoders.colour_view",
    "LearnedPatches": "semfeat.features.learned",
    "NetworkView": "semfeat.encoders.network_view",
    "DenseGrid": "semfeat.features.dense",
    "GridView": "semfeat.encoders.fisher_views",
    "RegionView": "semfeat.encoders.fisher_views",
    "ImageEncoder": "semfeat.encoders.encoder",
    "HarrisAffine": "semfeat.features.harris",
    "MSER": "semfeat.features.mser",
    "StrokePatches": "semfeat.features.strokes",
    "VisualWords": "semfeat.features.vocabulary",
    "CPClassifier": "semfeat.topics.cp",
    "PLSA": "semfeat.topics.plsa",
    "SemanticFeature": "semfeat.topics.semantic",
    "ImageClassifier": "semfeat.estimators.classifier",
    "ImageClustering": "semfeat.estimators.clustering",
    "ImageSearch": "semfeat.estimators.search",
    "PageSegmenter": "semfeat.tasks.segmenter",
}

_MIXTURE = "axes_ priors_ means_ variances_"
_LINEAR_MODEL = "encoder_ mean_ view_weights_ coef_ intercept_ inverse_temperature_"
REQUIRED_ATTRIBUTES = {
    "ImageClassifier": f"{_LINEAR_MODEL} classes_",
    "ImageClustering": f"{_LINEAR_MODEL} labels_ n_clusters_",
    "ImageSearch": "index_ paths_ words_ n_words_ models_ idf_ means_ encoder_ mean_ view_weights_ "
    "signs_ projection_ sketch_size_ spectral_weight_ quantisation_step_",
    "ColourView": f"{_MIXTURE} usual_",
    "GridView": _MIXTURE,
    "RegionView": _MIXTURE,
    "NetworkView": "patches_ width_",
    "ImageEncoder": "views_ intensity_range_",
    "VisualWords": "detectors_ centres_ n_words_ intensity_range_",
    "CPClassifier": "n_features_in_ classes_ p_c_ p_z_given_c_ p_c_given_z_",
    "PLSA": "n_features_in_ components_ p_z_ p_z_given_d_ p_z_given_w_ p_d_given_z_ history_ "
    "log_likelihood_ n_iter_ converged_",
    "SemanticFeature": "n_features_in_ plsa_ p_z_given_w_ best_topic_ margin_ word_counts_ n_iter_",
    "SoftVocabulary": "centres_ mean_ variance_",
    "ImageTopics": "vocabularies_ components_ shares_ image_counts_ stabilities_ topic_names_ "
    "segment_side_ intensity_range_",
    "PageSegmenter": "words_ components_ cp_ classes_",
}
