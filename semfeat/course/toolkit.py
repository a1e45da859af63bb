"""The checks, data and figures that lessons use. Handed-out copies rely on these names."""

from semfeat.course.exercises import call_pure, check, claim
from semfeat.course.experiment_figures import (
    format_interval,
    plot_few_labels,
    plot_tables,
    published,
    spread_table,
    verdict_table,
)
from semfeat.course.feature_figures import (
    plot_counts,
    plot_crops,
    plot_detections,
    plot_gradients,
    plot_sift,
)
from semfeat.course.preparation import (
    find_dataset,
    images_and_words,
    readable_images,
    screen_folder,
    train_and_test,
    whole_groups,
    with_classes,
)
from semfeat.course.topic_figures import plot_groups, plot_plates, plot_topic_classes
from semfeat.display.charts import plot_bars, plot_confusion, plot_curves
from semfeat.display.em import bar_topics, plot_bound, plot_squares
from semfeat.display.few_labels import plot_shares
from semfeat.display.gallery import plot_images, plot_patches, plot_regions
from semfeat.display.live import Live
from semfeat.display.pages import class_colour, plot_page
from semfeat.display.palette import topic_colour
from semfeat.display.style import plain, subplots
from semfeat.display.warp import warp_image
from semfeat.display.words import full_contrast
from semfeat.features.extraction import extract
from semfeat.features.picture import Picture
from semfeat.files import data_folder
from semfeat.images.datasets import sample_truth
from semfeat.images.tables import write_csv
from semfeat.topics.scoring import accuracy_interval, knn_accuracy, match_topics
from semfeat.topics.splits import given_split, turns
