"""The experiments of both papers, for any labelled images (lesson 08).

``make_draws`` samples the images for each seed. Every experiment takes those draws and returns
a ``Result`` whose frames have one row per seed, so any two columns are paired samples for
``judge``.
"""

from semfeat.tasks.experiments.chiang import (
    count_regions,
    filtered_share,
    group_images,
    leave_one_out,
    sweep_settings,
)
from semfeat.tasks.experiments.controls import equal_square, held_out_choice, size_alone
from semfeat.tasks.experiments.draws import Draw, Result, make_draws
from semfeat.tasks.experiments.verdicts import judge, lead
from semfeat.tasks.experiments.yamaguchi import compare_methods, few_labels, score_methods
