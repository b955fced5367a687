from types import SimpleNamespace

import pytest

from envrig import InputError

trl = pytest.importorskip("trl.trainer", reason="needs the trl extra; .ci/trl runs these tests")


def sampler_for(**settings):
    from envrig.trl.sampler import Sampler

    args = trl.GRPOConfig(output_dir="unused", use_cpu=True, bf16=False, **settings)
    alone = SimpleNamespace(num_processes=1)
    return Sampler(SimpleNamespace(args=args, accelerator=alone, is_deepspeed_enabled=False, is_fsdp_enabled=False))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"top_p": 0.9, "top_k": 512}, "top_p and top_k"),
        ({"top_k": 20, "min_p": 0.1}, "top_k and min_p"),
        ({"generation_kwargs": {"top_p": 0.9}}, "top_p"),
        ({"vllm_structured_outputs_regex": "a+", "top_k": 512}, "top_k and vllm_structured_outputs_regex"),
    ],
)
def test_sampling_from_part_of_the_vocabulary_is_refused_only_where_it_biases_the_ratio(settings, named):
    with pytest.raises(InputError, match=f"With vLLM, {named} would bias"):
        sampler_for(use_vllm=True, **settings)
    sampler_for(use_vllm=True, vllm_importance_sampling_correction=False, **settings)
    sampler_for(**settings)
    sampler_for(use_vllm=True)
