from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch
from transformers import AutoModel

from probreward.data.messages import Renderer
from probreward.encoding.attention import PACKABLE
from probreward.encoding.config import EncoderConfig
from probreward.encoding.encoder import Encoder
from tests import tiny

ARCHITECTURES = {
    "albert": {},
    "bert": {},
    "bloom": {"bare": True},
    "deberta-v2": {},
    "distilbert": {},
    "gemma3_text": {"head_dim": 16, "sliding_window": 8},
    "gpt2": {"bare": True},
    "gpt_neox": {"bare": True},
    "granite": {"bare": True, "attention_multiplier": 0.1},
    "llama": {"bare": True, "num_key_value_heads": 1},
    "mistral": {"bare": True, "sliding_window": 8},
    "olmo2": {"bare": True},
    "qwen2": {"bare": True},
    "smollm3": {"bare": True},
    "xlm-roberta": {},
    "longformer": {"attention_window": 8, "max_position_embeddings": 200},
    "modernbert": {"local_attention": 8},
    "mpnet": {},
    "opt": {"ffn_dim": 64},
    "qwen3": {"head_dim": 16, "bare": True},
    "roberta": {},
    "t5": {"d_ff": 64, "d_kv": 16},
}
CANDIDATES = [
    Renderer().candidate("question " * asked, "the answer is kind " * count)
    for asked, count in ((1, 1), (7, 2), (7, 7))
]


def load(name, **options):
    return Encoder(
        EncoderConfig(encoder=name, **{"device": "cpu", "precision": "float32", **options})
    )


def record_calls(module):
    calls = []
    module.register_forward_pre_hook(lambda _, inputs: calls.append(inputs[0].shape[:2]))
    return calls


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_states_are_the_answers_mean_hidden_states_in_any_architecture(tmp_path, model_type):
    encoder = load(tiny.save_model(tmp_path, model_type, **ARCHITECTURES[model_type]))
    reference = AutoModel.from_pretrained(tmp_path)
    reference = reference.get_encoder() if model_type == "t5" else reference

    states = encoder.encode(CANDIDATES, [1, 2]).states

    assert encoder.backbone.packs == (model_type in PACKABLE <= ARCHITECTURES.keys())

    for found, (window,) in zip(states, encoder.windower.split(CANDIDATES), strict=True):
        tokens = torch.tensor(window.tokens[None], dtype=torch.long)
        hidden = reference(input_ids=tokens, output_hidden_states=True).hidden_states
        expected = torch.cat(hidden[1:3])[:, window.start : window.stop].mean(dim=1)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)

    # On a GPU if there is one, where half precision takes another kernel.
    reduced = Encoder(EncoderConfig(encoder=tmp_path, precision="bfloat16"), top_layer=2)
    long = Renderer().candidate("question " * 300, "kind " * 300)
    rounded = reduced.encode([*CANDIDATES, long], [1, 2]).states[:3]
    assert 0 < (rounded - states).norm() < 0.03 * states.norm()


def test_parts_and_prompt_are_pooled_across_windows(encoder):
    loaded, reference = load(encoder, window_tokens=24), AutoModel.from_pretrained(encoder)
    candidate = Renderer().candidate("a question", "the answer is very kind " * 7)
    (windows,) = loaded.windower.split([candidate])
    hidden = [reference(torch.tensor(w.tokens[None]).long()).last_hidden_state[0] for w in windows]
    answer = torch.cat([h[w.start : w.stop] for h, w in zip(hidden, windows, strict=True)])

    found = loaded.encode([candidate], [3])

    assert len(windows) > 2
    assert found.part_sizes.tolist() == [[8, 9, 9, 9]]
    expected = torch.stack([part.mean(dim=0) for part in answer.split([8, 9, 9, 9])])
    torch.testing.assert_close(found.parts[0, :, 0], expected, atol=1e-4, rtol=1e-4)
    prompt = sum(
        (w.stop - w.start) * h[slice(*w.context)].mean(0)
        for h, w in zip(hidden, windows, strict=True)
    )
    torch.testing.assert_close(found.context[0, 0], prompt / len(answer), atol=1e-4, rtol=1e-4)


def test_kinship_is_higher_for_shared_words_and_zero_without_a_prompt(encoder):
    texts = [("useful", "useful"), ("useful", "wrong"), ("", "useful")]
    shared, other, alone = (
        load(encoder).encode([Renderer().candidate(*t) for t in texts], [1]).kinship
    )
    assert shared > 2 * other >= alone == 0


def test_no_layer_above_the_highest_wanted_runs(encoder):
    loaded = load(encoder)
    calls = [record_calls(block) for block in loaded.backbone.blocks]
    loaded.encode(CANDIDATES[:1], [2])
    assert [*map(len, calls)] == [1, 1, 0]


@pytest.mark.parametrize("model_type", ["bert", "mpnet"], ids=["packed", "padded"])
def test_batches_fill_the_token_budget_and_keep_within_it(tmp_path, model_type):
    loaded = load(tiny.save_model(tmp_path, model_type), batch_tokens=100)
    calls = record_calls(loaded.backbone.blocks[0])
    loaded.encode([*map(Renderer().candidate, *tiny.columns(tiny.preferences(40))[:2])], [1])
    assert 70 < max(rows * length for rows, length in calls) <= 100


@pytest.mark.parametrize("budget", [20, 100, 1000])
def test_a_decoder_runs_a_groups_prompt_once_and_gives_the_same_states(policy, budget):
    loaded = load(policy, batch_tokens=budget)
    answers = tiny.columns(tiny.preferences(8))[1]
    group = [Renderer().candidate("question " * 50, answer) for answer in answers]
    alone = torch.cat([loaded.encode([each], [3]).pools for each in group])
    calls = record_calls(loaded.backbone.blocks[0])

    torch.testing.assert_close(loaded.encode(group, [3]).pools, alone, atol=1e-4, rtol=1e-4)

    windows = [window for (window,) in loaded.windower.split(group)]
    once = windows[0].start + sum(len(each.tokens) - each.start for each in windows)
    assert sum(length for _, length in calls) == once + (len(calls) - 1) * windows[0].start
    assert len(calls) <= (1 if budget == 1000 else 2)


def test_what_overflows_in_float16_is_run_again(tmp_path):
    model = AutoModel.from_pretrained(tiny.save_model(tmp_path, "llama"))
    model.layers[0].mlp.down_proj.weight.data *= 1e4
    model.layers[0].mlp.up_proj.weight.data *= 1e3
    model.save_pretrained(tmp_path)
    exact, half = (
        load(tmp_path, precision=p).encode(CANDIDATES, [1]) for p in ("float32", "float16")
    )
    assert exact.states.abs().max() > 65504
    assert (half.states - exact.states).norm() < 0.03 * exact.states.norm()


def test_threads_can_share_an_encoder(encoder):
    loaded = load(encoder)
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda each: loaded.encode([each], [1, 3]).states, CANDIDATES * 10))
    torch.testing.assert_close(torch.cat(found), loaded.encode(CANDIDATES * 10, [1, 3]).states)


def test_missing_weights_are_refused(tmp_path):
    file = f"{tiny.save_model(tmp_path)}/model.safetensors"
    weights = safetensors.torch.load_file(file)
    safetensors.torch.save_file(
        {k: v.clone() for k, v in weights.items() if "layer.1." not in k}, file
    )
    with pytest.raises(ValueError, match="would be random"):
        load(tmp_path)


def test_a_missing_tokenizer_is_refused(tmp_path):
    tiny.save_model(tmp_path)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ValueError, match="Save its tokenizer"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"window_tokens": 5}, "Raise `window_tokens`"),
        ({"batch_tokens": 0}, "positive whole number"),
        ({"max_answer_tokens": 20}, "at least 256"),
        ({"precision": "half"}, "Use auto"),
        ({"device": "cuda:99"}, "Leave `device` unset"),
    ],
)
def test_bad_settings_are_refused(encoder, options, remedy):
    with pytest.raises(ValueError, match=remedy):
        load(encoder, **options)
