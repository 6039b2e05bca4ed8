"""Recover two moons from 2,000 simulated comparisons, and draw them: belief_example.py OUT.png"""

import sys

import torch

from probreward import BeliefDensity
from probreward.evaluation.plots import planar_plot
from probreward.evaluation.targets import paper_targets

torch.manual_seed(0)
target = paper_targets()["Twomoons"]
pairs = target.compare(2000)
belief = BeliefDensity.fit(pairs.winners, pairs.losers, bounds=target.bounds)
planar_plot(belief).savefig(sys.argv[1], dpi=90)
