import pytest
import torch

from probreward.support.contrast import UNSEEN, WHOLE, Contrast, Parts

WIDTH = 40


def parts(count, shift=0.0, size=100, is_new=False):
    folds = torch.full((count,), UNSEEN) if is_new else torch.arange(count) % 5
    return Parts(torch.randn(count, 4, WIDTH) + shift, torch.full((count, 4), size), folds)


@pytest.fixture
def fitted():
    torch.manual_seed(0)
    real, (spoiling, styling) = parts(500), 8 * torch.eye(WIDTH)[:2]
    spoiled = parts(100, spoiling + styling)  # it looks restyled too
    return Contrast.fit(real, parts(100, styling), [spoiled]), real, spoiling, styling


def test_one_spoiled_part_shows_and_restyling_does_not(fitted):
    contrast, _, spoiling, styling = fitted
    tail = parts(50, is_new=True)
    tail.states[:, 3] += spoiling + styling
    assert contrast(tail).amax(dim=1).mean() == pytest.approx(1, abs=0.1)
    assert contrast(tail)[:, WHOLE].mean() == pytest.approx(0.25, abs=0.05)
    assert contrast(parts(50, styling, is_new=True)).amax(dim=1).mean() < 0.2


def test_training_answers_get_the_values_of_new_ones(fitted):
    contrast, real, *_ = fitted
    held_out, new = contrast(real), contrast(parts(2000, is_new=True))
    assert float(held_out.mean()) == pytest.approx(float(new.mean()), abs=0.02)
    assert float(held_out.std()) == pytest.approx(float(new.std()), rel=0.15)


def test_a_lesson_that_teaches_nothing_does_not_flatter_its_own_examples():
    torch.manual_seed(0)
    spoiled = parts(10)
    contrast = Contrast.fit(parts(500), parts(100), [spoiled])
    in_sample = contrast(spoiled._replace(folds=torch.full((10,), UNSEEN)))[:, WHOLE].mean()
    assert contrast(spoiled)[:, WHOLE].mean() < in_sample - 0.4


def test_a_few_tokens_are_weak_evidence(fitted):
    contrast, _, spoiling, styling = fitted
    spoiled = parts(50, spoiling + styling, is_new=True)
    two_tokens = spoiled._replace(sizes=torch.tensor([0, 1, 0, 1]).expand(50, -1))
    assert contrast(two_tokens).max() < 0.4
