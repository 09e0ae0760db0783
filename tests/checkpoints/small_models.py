"""A small made-up model of each family, and what it is to use one."""

import copy
import re
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save

ROOT = Path(__file__).parents[2]
SCHEMES = [
    *("fp8_dynamic", "fp8_block", "w8a8", "w8a16", "w4a16", "w4a16_asym"),
    *("nvfp4a16", "mxfp4a16", "mxfp8a16"),
]

# Some matrices take several tiles of 128 in each direction, as all of a real model's do.
BODY = {
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
WORDS = {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT = BODY | WORDS | {"num_key_value_heads": 2}
HEADS = TEXT | {"head_dim": 128}
# Every token goes to every expert, so that no small error changes the routing.
LOCAL = {"num_local_experts": 2, "num_experts_per_tok": 2}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 384}
SHARED = {"shared_expert_intermediate_size": 128}
IMAGE = BODY | {"image_size": 28, "patch_size": 14}
IMAGE_TOKEN = 95
SECTIONS = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [16, 24, 24]}
QWEN_TOWER = {"depth": 1, "num_heads": 2, "patch_size": 14, "hidden_size": 128}
QWEN_TOWER_3 = QWEN_TOWER | {"intermediate_size": 128, "out_hidden_size": 256}
QWEN_3_5 = HEADS | {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
LLAMA_4 = HEADS | LOCAL | {"intermediate_size_mlp": 128}
GEMMA_4 = HEADS | {
    "enable_moe_block": True,
    "num_experts": 2,
    "top_k_experts": 2,
    "moe_intermediate_size": 384,
    "vocab_size_per_layer_input": 96,
    "hidden_size_per_layer_input": 128,
}


def qwen_vl(text, tower):
    return {
        "text_config": text | {"rope_parameters": SECTIONS},
        "vision_config": tower,
        "image_token_id": IMAGE_TOKEN,
        "vision_start_token_id": 94,
    }


def around(text, tower, **more):
    return {"text_config": text, "vision_config": tower, "image_token_index": IMAGE_TOKEN} | more


# By model_type: the class, and its settings.
FAMILIES = {
    "llama": ("LlamaForCausalLM", TEXT),
    "mistral": ("MistralForCausalLM", TEXT),
    "qwen2": ("Qwen2ForCausalLM", TEXT),
    "qwen3": ("Qwen3ForCausalLM", TEXT | {"tie_word_embeddings": True}),
    "gemma": ("GemmaForCausalLM", HEADS),
    "gemma2": ("Gemma2ForCausalLM", HEADS),
    "gemma3_text": ("Gemma3ForCausalLM", HEADS),
    "phi": ("PhiForCausalLM", TEXT),
    "phi3": ("Phi3ForCausalLM", TEXT),
    "opt": ("OPTForCausalLM", TEXT | {"ffn_dim": 384, "word_embed_proj_dim": 128}),
    "gpt_neox": ("GPTNeoXForCausalLM", TEXT),
    "starcoder2": ("Starcoder2ForCausalLM", TEXT),
    "falcon": ("FalconForCausalLM", TEXT),
    "gpt_bigcode": ("GPTBigCodeForCausalLM", TEXT),
    "mamba": (
        "MambaForCausalLM",
        WORDS | {"hidden_size": 128, "num_hidden_layers": 2, "time_step_rank": 128},
    ),
    "mixtral": ("MixtralForCausalLM", TEXT | LOCAL),
    "phimoe": ("PhimoeForCausalLM", TEXT | LOCAL),
    "qwen2_moe": ("Qwen2MoeForCausalLM", TEXT | EXPERTS | SHARED),
    "qwen3_moe": ("Qwen3MoeForCausalLM", TEXT | EXPERTS),
    "qwen3_5_moe_text": ("Qwen3_5MoeForCausalLM", QWEN_3_5 | EXPERTS | SHARED),
    "deepseek_v3": (
        "DeepseekV3ForCausalLM",
        TEXT
        | {"n_routed_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 384}
        | {"n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
        | {"kv_lora_rank": 128, "q_lora_rank": 128},
    ),
    "llama4_text": ("Llama4ForCausalLM", LLAMA_4),
    "gemma4_text": ("Gemma4ForCausalLM", GEMMA_4),
    "gpt_oss": ("GptOssForCausalLM", HEADS | LOCAL),
    "llava": ("LlavaForConditionalGeneration", around(TEXT | {"model_type": "llama"}, IMAGE)),
    "gemma3": ("Gemma3ForConditionalGeneration", around(HEADS, IMAGE, mm_tokens_per_image=4)),
    "qwen2_vl": (
        "Qwen2VLForConditionalGeneration",
        qwen_vl(TEXT, QWEN_TOWER | {"embed_dim": 128, "hidden_size": 256}),
    ),
    "qwen2_5_vl": ("Qwen2_5_VLForConditionalGeneration", qwen_vl(TEXT, QWEN_TOWER_3)),
    "qwen3_vl": (
        "Qwen3VLForConditionalGeneration",
        qwen_vl(TEXT, QWEN_TOWER_3 | {"deepstack_visual_indexes": [0]}),
    ),
    "qwen3_vl_moe": (
        "Qwen3VLMoeForConditionalGeneration",
        qwen_vl(TEXT | EXPERTS, QWEN_TOWER_3 | {"deepstack_visual_indexes": [0]}),
    ),
    "qwen3_5_moe": (
        "Qwen3_5MoeForConditionalGeneration",
        qwen_vl(QWEN_3_5 | EXPERTS | SHARED, QWEN_TOWER_3),
    ),
    "llama4": (
        "Llama4ForConditionalGeneration",
        around(
            LLAMA_4,
            IMAGE
            | {"image_size": 56, "intermediate_size": 1024, "vision_output_dim": 128}
            | {"projector_input_dim": 128, "projector_output_dim": 128},
        ),
    ),
    "gemma4": ("Gemma4ForConditionalGeneration", {"text_config": GEMMA_4}),
    "bert": ("BertForSequenceClassification", BODY | WORDS | {"num_labels": 32}),
    "roberta": ("RobertaForMaskedLM", BODY | WORDS),
    "xlm-roberta": ("XLMRobertaModel", BODY | WORDS),
    "distilbert": ("DistilBertForMaskedLM", BODY | WORDS | {"hidden_dim": 384}),
    "modernbert": ("ModernBertForMaskedLM", BODY | WORDS),
    "t5": (
        "T5ForConditionalGeneration",
        WORDS
        | {
            "d_model": 256,
            "d_ff": 384,
            "num_layers": 1,
            "num_heads": 2,
            "decoder_start_token_id": 0,
        },
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        WORDS
        | {"d_model": 256, "max_source_positions": 8, "decoder_start_token_id": 1}
        | {"begin_suppress_tokens": None}
        | {
            f"{side}_{key}": value
            for side in ("encoder", "decoder")
            for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 384}.items()
        },
    ),
    "vit": ("ViTForImageClassification", IMAGE | {"num_labels": 32}),
    "dinov2": ("Dinov2Model", IMAGE),
    "siglip": ("SiglipModel", {"text_config": BODY | WORDS, "vision_config": IMAGE}),
}


def make(model_type, dtype=torch.bfloat16, **settings):
    name, usual = FAMILIES[model_type]
    kind = getattr(transformers, name)
    torch.manual_seed(0)
    config = kind.config_class(**copy.deepcopy(usual) | settings)
    assert config.model_type == model_type
    model = kind._from_config(config, dtype=dtype).eval()
    for name, parameter in model.named_parameters():
        # They start as zeros, which would hide one that is in the wrong place.
        if name.endswith("_proj_bias"):
            torch.nn.init.normal_(parameter, std=0.1)
        # Gemma 4 scales attention by this alone, and at 1 any small error changes where it looks.
        if model_type.startswith("gemma4") and name.endswith("q_norm.weight"):
            torch.nn.init.constant_(parameter, 0.05)
    return model


def inputs_for(model):
    kind, random = model.config.model_type, torch.Generator().manual_seed(0)

    def noise(*shape):
        return torch.randn(*shape, generator=random).to(model.dtype)

    tokens = torch.arange(3, 23).reshape(2, 10)
    if kind == "whisper":
        return {"input_features": noise(2, 80, 16)}
    if kind in ("vit", "dinov2"):
        return {"pixel_values": noise(2, 3, 28, 28)}
    if kind == "siglip":
        return {"input_ids": tokens, "pixel_values": noise(2, 3, 28, 28)}
    tower = getattr(model.config, "vision_config", None)
    if tower is None:
        return {"input_ids": tokens}
    tokens[:, 1], tokens[:, 2:6] = 94, IMAGE_TOKEN
    if not kind.startswith("qwen"):
        return {"input_ids": tokens, "pixel_values": noise(2, 3, *[tower.image_size] * 2)}
    return {
        "input_ids": tokens,
        "mm_token_type_ids": (tokens == IMAGE_TOKEN).int(),
        "pixel_values": noise(32, 3 * 2 * 14 * 14),
        "image_grid_thw": torch.tensor([[1, 4, 4]] * 2),
    }


@torch.no_grad()
def use(model):
    """Generates, classifies or embeds. Of generated tokens, it returns the scores of the first."""
    inputs = inputs_for(model)
    if model.can_generate():
        wanted = {"output_logits": True, "return_dict_in_generate": True}
        logits = model.generate(**inputs, **wanted, max_new_tokens=2, do_sample=False).logits
        assert all(step.isfinite().all() for step in logits)
        return logits[0].float()
    # These go past the hook that dequantizes a model at its first forward pass.
    if hasattr(model, "get_text_features"):
        text = model.get_text_features(inputs["input_ids"])
        image = model.get_image_features(inputs["pixel_values"])
        return torch.cat([text.pooler_output, image.pooler_output]).float()
    return model(**inputs)[0].float()


def distance(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def load(kind, folder, **options):
    """As a user does, but that every tensor must find its place."""
    model, report = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(report.values()), report
    return model


def tensors_in(folder):
    shards = Path(folder).glob("model*.safetensors")
    return {name: x for shard in shards for name, x in load_file(shard).items()}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, x in expected.items():
        assert (found[name].dtype, found[name].shape) == (x.dtype, x.shape), name
        same = save({name: found[name]}) == save({name: x})
        assert same, name


def model_types_in(source, table):
    """Those in the rows of one of the command's tables."""
    text = (ROOT / "client/models" / source).read_text()
    rows = text.split(f" {table}[] = {{")[1].split("\n};")[0]
    firsts = re.findall(r'\{(?:\.model_types = )?((?:"[^"]*"\s*)+)', rows)
    return " ".join(firsts).replace('"', " ").split()
