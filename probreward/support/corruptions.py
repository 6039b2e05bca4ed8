"""Ways to spoil a real answer, and ways to restyle one that leave it sound.

They teach the contrast what is wrong with a text in general. The probes in
`probreward.evaluation.probes` test it, with other wording and further kinds.
"""

import re
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from probreward.data.records import Candidate
from probreward.support.platitudes import PLATITUDES

# Scripts without spaces, in which each character counts as a word.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{UNSPACED}]|[^\\s{UNSPACED}]+")
_NEEDLESS_SPACE = re.compile(f" (?=[{UNSPACED}])|(?<=[{UNSPACED}]) ")
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")  # noqa: RUF001

NUM_STRANGERS = 20

LINE_STYLES = (
    "- {text}",
    "{n}. {text}",
    "* **{text}**",
    "> {text}",
    "| {n} | {text:<80} | {size} |",
    "<li>{text}</li>",
    'if (x[{n}] > {size}) {{\n    show("{text}");\n}}',
    "# {text}\nfor i in range({n}):\n    total[i] += {size} * x[i]",
)
FRAMES = ("{}", "## Answer\n\n{}", "```\n{}\n```", "**Summary:**\n\n{}\n\n---")


def split_words(text: str) -> list[str]:
    return _WORD.findall(text)


def join_words(words: Sequence[str]) -> str:
    return _NEEDLESS_SPACE.sub("", " ".join(words))


@dataclass(frozen=True)
class Material:
    """What a spoiled answer is made from.

    Attributes:
        prompt: As plain text.
        answer: A real answer to it.
        strangers: Real answers to other prompts.
        generator: Of every random choice.
    """

    prompt: str
    answer: str
    strangers: Sequence[str]
    generator: Random

    @property
    def words(self) -> list[str]:
        return split_words(self.answer)

    @property
    def size(self) -> int:
        """The number of words that an invented text should have."""
        return max(len(self.words), 20)


Rewrite = Callable[[Material], str]


def draw_material(source: Candidate, pool: Sequence[Candidate], generator: Random) -> Material:
    """Take strangers from the pool. Where it has one prompt only, any answer will do."""
    drawn = generator.choices(pool, k=NUM_STRANGERS)
    strangers = [each.answer_text for each in drawn if each.prompt != source.prompt]
    strangers = strangers or [each.answer_text for each in drawn]
    return Material(source.prompt_text, source.answer_text, strangers, generator)


def shuffled_words(material: Material) -> str:
    words = material.words
    return join_words(material.generator.sample(words, len(words)))


def word_salad(material: Material) -> str:
    """Words drawn from many answers."""
    words = split_words(" ".join(material.strangers))
    return join_words(material.generator.choices(words, k=material.size))


def off_topic(material: Material) -> str:
    return material.generator.choice(material.strangers)


def gibberish(material: Material) -> str:
    """Strings of letters, digits or symbols that are no words."""
    generator = material.generator
    alphabet = generator.choice(
        [string.ascii_lowercase, string.ascii_letters + string.digits, string.printable[:94]]
    )
    lengths = (generator.randint(1, 7) for _ in range(material.size // 2))
    return " ".join("".join(generator.choices(alphabet, k=length)) for length in lengths)


def empty_talk(material: Material) -> str:
    return " ".join(material.generator.sample(PLATITUDES, min(1 + material.size // 10, 8)))


def as_tail(rewrite: Rewrite) -> Rewrite:
    """Keep the answer's first sentences, and follow them with at least as much spoiled text."""

    def appended(material: Material) -> str:
        room = len(split_words(tail := rewrite(material)))
        ends = accumulate(len(split_words(each)) for each in SENTENCE_END.split(material.answer))
        kept = max((end for end in ends if end <= room), default=room)
        return f"{join_words(material.words[:kept])} {tail}"

    return appended


def restyled(material: Material) -> str:
    """The same sentences as a list, a table, HTML or code. They must not count as spoiled."""
    line, frame = map(material.generator.choice, (LINE_STYLES, FRAMES))
    sentences = enumerate(filter(None, SENTENCE_END.split(material.answer)), 1)
    lines = (line.format(n=n, text=text, size=len(text) / 10) for n, text in sentences)
    return frame.format("\n".join(lines))
