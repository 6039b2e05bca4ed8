import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM

from probreward.elicitation.answers import read_answers
from probreward.elicitation.local_judge import LocalJudge
from tests import tiny


@pytest.mark.parametrize(
    ("model_type", "bare", "text"),
    [("llama", False, "user: {}[SEP]assistant:Case "), ("gpt2", True, "{}\n\nAnswer: Case ")],
)
def test_a_padded_batch_gives_each_prompts_own_odds(tmp_path, model_type, bare, text):
    folder = tiny.save_model(tmp_path, model_type, bare=bare, auto_class=AutoModelForCausalLM)
    judge, prompts, expected = LocalJudge(folder, 2, "cpu"), ["kind", "a very useful answer"], []
    for prompt in prompts:
        tokens = judge.tokenizer(text.format(prompt), add_special_tokens=False).input_ids
        logits = judge.model(torch.tensor([tokens])).logits[0, -1].detach()
        a, b = logits[judge.tokenizer.convert_tokens_to_ids(["A", "B"])]
        expected.append(float((a - b).sigmoid()))
    assert judge(prompts) == pytest.approx(expected, abs=1e-5)


def test_a_run_is_marked_model_labelled(ask, output, tmp_path, capsys):
    folder = tiny.save_model(
        tmp_path / "m", "llama", auto_class=AutoModelForCausalLM, max_position_embeddings=600
    )
    assert ask(f"--model={folder}", "--questions=5") == 0
    assert read_answers(output)[0].model == folder
    assert "holds 5 model-labelled answers" in capsys.readouterr().out


def test_unfit_models_are_refused_and_bind_the_file_to_nothing(ask, policy, tmp_path, capsys):
    masked = tiny.save_model(tmp_path / "masked", auto_class=AutoModelForMaskedLM)
    for model, remedy in ((policy, "Shorten the descriptions"), (masked, "Use a chat model")):
        assert ask(f"--model={model}") == 1
        assert remedy in capsys.readouterr().err
