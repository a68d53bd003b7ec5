"""Every architecture gives the same answers on CUDA as on the CPU. These tests need a GPU."""

import numpy as np
import pytest
import tiny_models
import torch
from tiny_models import generate_noise, open_model, save_model

from probegen.recognizers.base import InferenceRequest

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="No CUDA device is available."
)

NAMES = "moonshine cohere canary qwen granite parakeet_ctc parakeet_rnnt parakeet_tdt".split()
BUILDERS = [getattr(tiny_models, f"build_{name}") for name in NAMES]


@pytest.mark.parametrize("build_model", BUILDERS)
def test_float32_answers_on_cuda_equal_those_on_the_cpu(build_model, tmp_path):
    save_model(build_model, tmp_path)
    cpu, cuda = (open_model(tmp_path, device=device) for device in ("cpu", "cuda"))
    requests = generate_noise(0.9, 0.6, 0.3)
    samples, texts = requests[0].samples, [[" the", " the", None]]
    # Large random weights amplify the rounding of TF32, which torch uses for convolutions.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert cuda.answer(requests) == cpu.answer(requests)
        [mean] = cuda.answer([InferenceRequest(samples, "en", {"activations": -1})])
        unit = np.eye(len(mean))[0].tolist()
        steering = {"direction": unit, "along": unit, "distance": 3.0, "origin": 1.0}
        for options in (
            {},
            {"attend": [4000, 9000]},
            {"patch": {"layer": 1, "heard": [4000, 9000], "taken": [4000, 9000]}},
            {"steering": steering | {"layer": -1, "strength": 1}},
        ):
            request = InferenceRequest(samples, "en", options | {"likelihood": texts})
            [expected], [actual] = cpu.answer([request]), cuda.answer([request])
            assert actual["audio"][0] == pytest.approx(expected["audio"][0], abs=0.01)
    assert cuda.get_runtime_info() == {"device": "cuda", "dtype": "float32"}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("build_model", BUILDERS)
def test_half_precision_gives_texts_and_finite_likelihoods(build_model, dtype, tmp_path):
    save_model(build_model, tmp_path)
    model, requests = open_model(tmp_path, dtype=dtype), generate_noise(0.9, 0.6)
    scored = requests[0]._replace(options={"likelihood": [[" w1 the", None]]})
    *texts, losses = model.answer([*requests, scored])
    assert all(isinstance(text, str) for text in texts)
    assert np.isfinite(losses["audio"]).all()
    assert model.get_runtime_info() == {"device": "cuda", "dtype": dtype}


def test_batch_size_follows_free_memory_unless_it_is_set(tmp_path):
    save_model(tiny_models.build_canary, tmp_path)
    assert open_model(tmp_path).get_batch_size() == 256
    assert open_model(tmp_path, batch_size=4).get_batch_size() == 4
