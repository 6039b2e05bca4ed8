import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, LlamaTokenizer

from probreward.data.messages import Renderer
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoder import Encoder
from probreward.encoding.templates import TemplateWindower
from tests import tiny
from tests.tiny import assistant, user

ANSWERS = ["kind", "it is very rude", ""]
TEMPLATE = "{% for m in messages %}[CLS]{{ m.role }}[CLS]{{ m.content }}[SEP]{% endfor %}"


def classifier(folder, model_type, template=TEMPLATE, sep_token=None, **settings):
    settings = {"num_labels": 1, "auto_class": AutoModelForSequenceClassification, **settings}
    tokenizer = AutoTokenizer.from_pretrained(tiny.save_model(folder, model_type, **settings))
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    tokenizer.chat_template, tokenizer.sep_token = template, sep_token
    tokenizer.save_pretrained(folder)
    model = AutoModelForSequenceClassification.from_pretrained(folder).eval()
    config = EncoderConfig(encoder=folder, device="cpu", precision="float32")
    return model, tokenizer, Encoder(config, max_labels=2)


def outputs(encoder, prompt, answers=ANSWERS):
    return encoder.encode([Renderer().candidate(prompt, each) for each in answers], [1]).output


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("llama", {}),
        ("llama", {"pad_token_id": 2}),
        ("bloom", {}),
        ("bert", {}),
        ("modernbert", {"num_labels": 2}),
    ],
)
def test_the_output_is_the_models_own_in_its_chat_template(tmp_path, model_type, settings):
    model, tokenizer, encoder = classifier(tmp_path, model_type, **settings)
    prompt = [user("a question"), assistant("vague"), user("and")]
    chats = [
        tokenizer.apply_chat_template([*prompt, assistant(a)], return_tensors="pt") for a in ANSWERS
    ]
    logits = torch.cat([model(chat["input_ids"]).logits for chat in chats])
    expected = logits[:, 0] if logits.shape[1] == 1 else logits.diff()[:, 0]
    torch.testing.assert_close(outputs(encoder, prompt), expected, atol=1e-4, rtol=1e-4)


def test_a_space_that_the_template_puts_before_the_answer_joins_its_first_token(tmp_path):
    model, tokenizer, encoder = classifier(tmp_path, "llama", TEMPLATE.replace("}}[CLS]", "}}: "))
    chat = tokenizer.apply_chat_template([user("question"), assistant("kind")], return_tensors="pt")
    expected = model(chat["input_ids"]).logits[0]
    torch.testing.assert_close(
        outputs(encoder, "question", ["kind"]), expected, atol=1e-4, rtol=1e-4
    )


def test_without_a_template_an_encoder_gets_a_pair_and_a_decoder_one_text(tmp_path):
    model, tokenizer, encoder = classifier(tmp_path / "a", "bert", None, "[SEP]")
    pair = tokenizer("question", "kind", return_tensors="pt")
    torch.testing.assert_close(outputs(encoder, "question", ["kind"]), model(**pair).logits[0])

    model, tokenizer, encoder = classifier(tmp_path / "b", "llama", None)
    text = tokenizer("[CLS]question kind[SEP]", add_special_tokens=False, return_tensors="pt")
    torch.testing.assert_close(outputs(encoder, "question", ["kind"]), model(**text).logits[0])


def test_long_texts_fit_and_the_whole_answer_is_read(tmp_path):
    *_, encoder = classifier(tmp_path, "llama")
    prompt = [user("question " * 200), assistant("the " * 50)] * 20 + [user("and")]
    (windows,) = encoder.windower.split([Renderer().candidate(prompt, "kind " * 400)])
    assert max(len(window.tokens) for window in windows) <= 128
    assert sum(window.stop - window.start for window in windows) == 400


@pytest.mark.parametrize(
    "turn",
    [
        "<|{{ m.role }}|>\n{{ m.content }}</s>{{ '\n' }}",
        "<s>{{ m.role }}: {{ m.content }} </s>",
        "{{ m.role }}<s>{{ m.content }}{{ '\n' }}</s>",
    ],
    ids=["after a line", "after a space", "after a marker"],
)
def test_sentencepiece_gives_the_tokens_of_the_whole_conversation(turn):
    pieces = ["<unk>", "<s>", "</s>", "▁", "\n", *map(chr, range(33, 127)), "▁H", "▁a"]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = LlamaTokenizer(vocab=vocab, merges=[("▁", "H"), ("▁", "a")])
    tokenizer.chat_template = "{% for m in messages %}" + turn + "{% endfor %}"
    windower = TemplateWindower(tokenizer, 512, 512)
    ((window,),) = windower.split([Renderer().candidate("Hi", "Hello all")])
    expected = tokenizer.apply_chat_template([user("Hi"), assistant("Hello all")])["input_ids"]
    assert window.tokens.tolist() == expected


def test_a_template_that_prints_the_date_prints_the_same_one_every_day(tmp_path):
    _, tokenizer, encoder = classifier(tmp_path, "llama", "{{ strftime_now('%F') }}" + TEMPLATE)
    ((window,),) = encoder.windower.split([Renderer().candidate("question", "kind")])
    assert "2025-01-01" in tokenizer.decode(window.tokens)
