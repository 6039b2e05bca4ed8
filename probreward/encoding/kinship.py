"""How related an answer's words are to its prompt's, before any layer has mixed the two."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import PreTrainedTokenizerBase

from probreward.encoding.batches import like_lengths
from probreward.encoding.windows import Tokens, Window

# A token counts fully from this many letters, and a quarter at this rank in the vocabulary.
FULL_LETTERS = 6
COMMON_RANK = 3000


class Kinship:
    """The root mean square cosine between the input embeddings of the two sides' tokens.

    Common tokens say nothing about a topic. Vocabularies list them first and they are short,
    which weighs them down without a count of anybody's text.
    """

    def __init__(self, embeddings: Tensor, tokenizer: PreTrainedTokenizerBase) -> None:
        self.embeddings, self.centre = embeddings, embeddings.mean(dim=0)
        ranks = torch.arange(len(embeddings))
        spellings = tokenizer.convert_ids_to_tokens(range(min(len(ranks), len(tokenizer))))
        letters = torch.zeros(len(ranks))
        letters[: len(spellings)] = torch.tensor(
            [len(s.lstrip("#Ġ▁")) if s else 0 for s in spellings]
        )
        by_length = (letters / FULL_LETTERS).clamp(max=1).square() + 0.01
        self.weights = (by_length * (ranks / (ranks + COMMON_RANK)).square()).to(embeddings)

    def __call__(self, windows: Sequence[Window], budget: int) -> Tensor:
        """Of each window, in batches of about `budget` tokens."""
        kinship = self.weights.new_zeros(len(windows))
        for members in like_lengths([len(window.tokens) for window in windows], budget):
            kinship[members] = self._of_batch([windows[index] for index in members])
        return kinship.cpu()

    def _of_batch(self, windows: Sequence[Window]) -> Tensor:
        answer, answer_weights = self._bags([w.tokens[w.start : w.stop] for w in windows])
        prompt, prompt_weights = self._bags([w.tokens[slice(*w.context)] for w in windows])
        with torch.autocast(self.embeddings.device.type, enabled=False):
            likeness = (answer @ prompt.mT).clamp_(min=0).square_()
            return (answer_weights[:, None] @ likeness @ prompt_weights[..., None]).flatten().sqrt()

    def _bags(self, texts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """Each text's distinct tokens, as unit vectors and as weights that add up to 1."""
        sizes = np.array([[len(tokens)] for tokens in texts])
        # Padding and repeats become token 0, whose weight is 0, and sort to the front.
        table = np.zeros((len(texts), sizes.max()), dtype=np.int64)
        table[np.arange(sizes.max()) < sizes] = np.concatenate(texts)
        table.sort()
        table[:, 1:][table[:, 1:] == table[:, :-1]] = 0
        table.sort()
        ids = torch.from_numpy(table[:, table.any(axis=0)]).to(self.embeddings.device)
        vectors = normalize(self.embeddings[ids] - self.centre, dim=-1)
        return vectors, normalize(self.weights[ids], p=1, dim=-1)
