from random import Random

import pytest
import torch

from probreward.data.records import Candidate
from probreward.encoding.encoded import Encoded
from probreward.support.contrast import UNSEEN
from probreward.support.corruptions import Material, as_tail
from probreward.support.lessons import Examples, of_kind
from probreward.support.topic import Topic

WIDTH = 48


def answers(strays, is_new=False):
    """Parts share their prompt's subject, except where the mask (n, 4) says that they stray."""
    count = len(strays)
    subjects, others = torch.randn(2, count, 1, WIDTH)
    parts = others.where(strays[..., None], subjects) + 0.5 * torch.randn(count, 4, WIDTH)
    pools, zeros = torch.cat([parts, subjects], dim=1), torch.zeros(count)
    encoded = Encoded(pools, zeros, torch.full((count,), 200), zeros, zeros[:, None])
    folds = torch.full((count,), UNSEEN) if is_new else torch.arange(count) % 5
    return Examples([Candidate((), ())] * count, encoded, folds)


@pytest.mark.parametrize(("num_sound", "coordinate"), [(0, 0), (2, 1)], ids=["whole", "tail"])
def test_another_subject_shows_in_a_whole_answer_and_in_its_tail(num_sound, coordinate):
    torch.manual_seed(0)
    places, sound = torch.arange(4), torch.zeros(600, 4, dtype=torch.bool)
    lessons = of_kind("off topic")[:, None] | (of_kind("digression")[:, None] & (places >= 2))
    topic = Topic.fit(answers(sound), answers(lessons))

    real, strayed = (
        topic(answers(mask, is_new=True))[1][:, coordinate]
        for mask in (sound, sound | (places >= num_sound))
    )
    assert float(strayed.median()) == pytest.approx(1, abs=0.15)
    assert strayed.quantile(0.1) > real.quantile(0.97)


@pytest.mark.parametrize(
    ("tail", "expected"),
    [("a b c d e", "One two. Three four. a b c d e"), ("a", "One a")],
)
def test_a_tail_is_at_least_half_and_follows_whole_sentences_if_it_can(tail, expected):
    material = Material("", "One two. Three four. Five six.", [], Random(0))
    assert as_tail(lambda _: tail)(material) == expected
