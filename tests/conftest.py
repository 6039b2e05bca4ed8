import json
import os
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from transformers import AutoModelForCausalLM

from probreward import BeliefDensity, RewardModel
from probreward.encoding.hardware import fastest_precision
from probreward.evaluation.targets import paper_targets
from tests import tiny


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keep features out of the user's cache, here and in child processes."""
    os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = str(
        tmp_path_factory.mktemp("cache")
    )


@pytest.fixture(scope="session", autouse=True)
def _float32_on_any_cpu():
    """Tolerances are those of float32. Tests of half precision ask for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "probreward.encoding.encoder.fastest_precision",
            lambda device: "float32" if device.type == "cpu" else fastest_precision(device),
        )
        yield


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return tiny.save_model(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def policy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    return tiny.save_model(folder, "llama", auto_class=AutoModelForCausalLM)


@pytest.fixture(scope="session")
def rows():
    return tiny.preferences(1200)


@pytest.fixture(scope="session")
def data_file(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "preferences.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="session")
def model(rows, encoder):
    return RewardModel.fit(rows, encoder=encoder, method="score", progress=False)


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def public_data():
    if "PROBREWARD_DATA" not in os.environ:
        pytest.skip("PROBREWARD_DATA does not name a folder of public preference data")
    return Path(os.environ["PROBREWARD_DATA"])


@pytest.fixture(scope="session")
def moon():
    return paper_targets()["Onemoon"]


@pytest.fixture(scope="session")
def belief(moon):
    torch.manual_seed(0)
    pairs = moon.compare(2000)
    return BeliefDensity.fit(pairs.winners.numpy(), pairs.losers.numpy(), bounds=[[-3, 3], [-3, 3]])
