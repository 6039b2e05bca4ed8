import pytest
import torch

from probreward.encoding.encoded import Encoded
from probreward.support.contrast import Contrast, Examples

WIDTH = 40


def examples(count, shift=0.0, num_tokens=400):
    pools = torch.randn(count, 5, WIDTH) + shift
    encoded = Encoded(
        pools, torch.zeros(count), torch.full((count,), num_tokens), torch.zeros(count)
    )
    return Examples(encoded, torch.arange(count) % 5)


@pytest.fixture
def fitted():
    torch.manual_seed(0)
    spoiling, styling = 8 * torch.eye(WIDTH)[:2]
    spoiled = examples(100, spoiling + styling)  # it looks restyled too
    return *Contrast.fit(examples(500), examples(100, styling), [spoiled]), spoiling, styling


def test_one_spoiled_part_shows_and_restyling_does_not(fitted):
    contrast, _, spoiling, styling = fitted
    tail = examples(50).encoded
    tail.pools[:, 3] += spoiling + styling
    assert contrast(tail).mean() == pytest.approx(1, abs=0.1)
    assert contrast(examples(50, styling).encoded).mean() < 0.2


def test_held_out_values_are_those_of_new_answers(fitted):
    contrast, held_out, *_ = fitted
    new = contrast(examples(2000).encoded)
    assert float(held_out.mean()) == pytest.approx(float(new.mean()), abs=0.02)
    assert float(held_out.std()) == pytest.approx(float(new.std()), rel=0.15)


def test_a_few_tokens_are_weak_evidence(fitted):
    contrast, _, spoiling, styling = fitted
    assert contrast(examples(50, spoiling + styling, num_tokens=2).encoded).max() < 0.4
