"""Eight summary coordinates of an answer, in which the support is drawn.

Each is near 0 for a real answer and near 1 for a degenerate one. Length is not among them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from probreward.data.records import Candidate
from probreward.support.contrast import Contrast
from probreward.support.lessons import Examples, of_kind, teach
from probreward.support.topic import Topic
from probreward.support.wording import wording

NAMES = (
    *("repetition", "echo", "monotony"),
    *("disorder", "gibberish", "empty talk"),
    *("straying", "digression"),
)


@dataclass(frozen=True)
class Coordinates:
    contrast: Contrast
    topic: Topic

    @classmethod
    def fit(cls, real: Examples, spoiled: Examples) -> "Coordinates":
        kinds = of_kind("disorder"), of_kind("gibberish"), of_kind("empty talk", "filler")
        return cls(teach(real.parts, spoiled.parts, *kinds), Topic.fit(real, spoiled))

    def __call__(self, answers: Examples) -> tuple[Tensor, Tensor]:
        """Return the coordinates, and how each answer relates to its prompt.

        The latter are the two likenesses and how much the assistant repeats itself, shape (n, 3).
        """
        # An answer past the limit may be of any size, and is not read here either.
        lengths = zip(answers.candidates, answers.encoded.num_tokens.tolist(), strict=True)
        signs = wording([each if count > 0 else Candidate((), ()) for each, count in lengths])
        likeness, topical = self.topic(answers)
        coordinates = [signs[:, :-1], self.contrast(answers.parts).amax(dim=1), topical]
        return torch.cat(coordinates, dim=1), torch.cat([likeness, signs[:, -1:]], dim=1)
