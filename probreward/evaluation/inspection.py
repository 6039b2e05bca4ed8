"""What a source holds, and what in it would hurt training. It keeps hashes, and little text."""

import reprlib
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from probreward.data.preferences import IDENTICAL, Account, Preferences, describe_left_out
from probreward.data.records import Comparison, Turns
from probreward.encoding.config import DEFAULT_ENCODER, EncoderConfig

NUM_EXAMPLES = 3
NUM_SAMPLED_PROMPTS = 5000
_QUOTING = reprlib.Repr()
_QUOTING.maxstring = 150


@dataclass(frozen=True)
class Inspection:
    """Print it for a summary.

    Attributes:
        account: Of the rows.
        counts: Of the comparisons, by what is counted.
        hazards: How many comparisons have each.
        longer_wins: The share of decided comparisons that the longer answer wins.
        examples: The first few.
    """

    account: Account
    counts: dict[str, int]
    hazards: dict[str, str]
    longer_wins: float | None
    examples: list[Comparison]

    def __str__(self) -> str:
        account = self.account
        layouts = ", ".join(f"{name} ({count:,} rows)" for name, count in account.layouts.items())
        lines = [
            f"Layout: {layouts}",
            *(f"{count:>11,}  {name}" for name, count in self.counts.items()),
        ]
        lines += describe_left_out(account.left_out)
        if account.unused_columns:
            lines.append(
                f"Columns not used: {', '.join(map(repr, sorted(account.unused_columns)))}."
            )
        lines += [
            "",
            "What could hurt training:",
            *(f"{n:>11}  {name}" for name, n in self.hazards.items()),
        ]
        if self.longer_wins is not None:
            lines.append(
                f"{self.longer_wins:>11.0%}  of decided comparisons go to the longer answer"
            )
        for each in self.examples:
            margin = "" if each.margin is None else f", margin {each.margin:g}"
            verdict = "a tie" if each.share == 0.5 else f"{each.share:.0%} for the chosen answer"
            # Quoted, so that control characters cannot act on a terminal.
            lines += ["", f"{each.place}: {verdict}, weight {each.weight:.3g}{margin}"]
            lines += [f"  {role:10}{_QUOTING.repr(text)}" for role, text in each.winner.prompt[-3:]]
            for name, side in (("chosen", each.winner), ("rejected", each.loser)):
                lines.append(f"  {name:10}{_QUOTING.repr(side.answer_text)}")
        return "\n".join(lines)


def inspect(preferences: Preferences, config: EncoderConfig) -> Inspection:
    hashes, shares, longer = array("q"), array("d"), array("b")
    examples: list[Comparison] = []
    prompts, num_bare, num_margins = _Reservoir(), 0, 0
    for each in preferences:
        winner, loser = each.winner, each.loser
        # Python's own hashes are quicker than digests, and nothing here outlives the process.
        prompt = hash(winner.prompt)
        hashes.extend((prompt, hash((prompt, winner.completion)), hash((prompt, loser.completion))))
        shares.append(each.share)
        gap = len(winner.answer_text) - len(loser.answer_text)
        longer.append((gap > 0) - (gap < 0))
        num_bare += not winner.prompt
        num_margins += each.margin is not None
        prompts.offer(winner.prompt)
        if len(examples) < NUM_EXAMPLES:
            examples.append(each)
    if not examples:
        raise preferences.account.nothing_found()

    table, share = np.array(hashes).reshape(-1, 3).T, np.array(shares)
    decided, sides = share > 0.5, table[1:]
    counts = {
        "comparisons": len(share),
        "prompts": len(np.unique(table[0])),
        "distinct answers": len(np.unique(sides)),
        "ties": int((~decided).sum()),
        "with split votes or a soft label": int((decided & (share < 1)).sum()),
        "with a margin": num_margins,
    }
    forward, backward = 3 * sides[0] + sides[1], 3 * sides[1] + sides[0]
    ordered = np.where(decided, forward, sides.sum(axis=0))
    hazards = {
        "with identical answers, which are left out": preferences.account.left_out[IDENTICAL],
        "duplicates of an earlier comparison": len(share) - len(np.unique(ordered)),
        "contradictions: the same two answers, with the other winner": int(
            np.isin(forward[decided], backward[decided]).sum()
        ),
        "without a prompt": num_bare,
    }
    described = {name: f"{count:,}" for name, count in hazards.items()}
    described[f"with a prompt that {config.encoder} would shorten"] = _shortened(
        prompts.kept, len(share), config
    )
    wins = float((np.array(longer)[decided] + 1).mean() / 2) if decided.any() else None
    return Inspection(preferences.account, counts, described, wins, examples)


class _Reservoir:
    """An even sample of the prompts."""

    def __init__(self) -> None:
        self.kept: list[Turns] = []
        self.num_offered, self.generator = 0, Random(0)

    def offer(self, prompt: Turns) -> None:
        self.num_offered += 1
        if len(self.kept) < NUM_SAMPLED_PROMPTS:
            self.kept.append(prompt)
        elif (slot := int(self.generator.random() * self.num_offered)) < NUM_SAMPLED_PROMPTS:
            self.kept[slot] = prompt


def _shortened(sample: Sequence[Turns], total: int, config: EncoderConfig) -> str:
    # A token has a byte at least, and the default encoder reads any window that is asked of it.
    sizes = [sum(len(turn.text.encode()) + 16 for turn in prompt) for prompt in sample]
    is_known = config.encoder == DEFAULT_ENCODER and config.window_tokens <= 8000
    if is_known and max(sizes) < config.window_tokens // 2 - 8:
        count = 0
    else:
        try:
            count = sum(_are_shortened(sample, config))
        except OSError:  # no connection, and reading data should not need one
            return "unknown"
    return f"{count:,}" if len(sample) == total else f"~{count * total // len(sample):,}"


def _are_shortened(prompts: Sequence[Turns], config: EncoderConfig) -> Iterator[bool]:
    from probreward.encoding import loading, windows  # which take seconds to import

    name, revision = loading.pin(config.encoder, config.revision)
    tokenizer = loading.load_tokenizer(name, revision)
    positions = getattr(
        loading.load_config(name, revision).get_text_config(), "max_position_embeddings", None
    )
    windower = windows.Windower(
        tokenizer, windows.window_size(config, tokenizer, positions), config.max_answer_tokens
    )
    return map(windower.shortens, prompts)
