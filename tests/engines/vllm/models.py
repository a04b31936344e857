"""Small models with random weights, and the connector's setting."""

import json

import safetensors.torch
import torch
import transformers

TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONNECTOR = {
    "kv_connector": "KvstowConnector",
    "kv_connector_module_path": "kvstow.vllm",
    "kv_role": "kv_both",
}

# The weights are large enough for the output to depend on the state.
SHAPE = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "num_hidden_layers": 2,
    "vocab_size": 1024,
    "max_position_embeddings": 4096,
    "initializer_range": 0.1,
    "dtype": "bfloat16",
}
KINDS = {
    "llama": {"model_type": "llama", "architectures": ["LlamaForCausalLM"]},
    "window": {
        "model_type": "gemma3_text",
        "sliding_window": 256,
        "layer_types": ["sliding_attention", "full_attention"],
    },
    "hybrid": {
        "model_type": "qwen3_5_text",
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 64,
        "linear_value_head_dim": 64,
    },
    "mla": {
        "model_type": "deepseek_v3",
        "num_attention_heads": 16,
        "num_key_value_heads": 16,
        "first_k_dense_replace": 2,
        "q_lora_rank": 64,
        "kv_lora_rank": 512,
        "qk_rope_head_dim": 64,
        "qk_nope_head_dim": 64,
        "v_head_dim": 128,
    },
}


def configuration(kind, **shape):
    return transformers.AutoConfig.for_model(**SHAPE | KINDS[kind] | shape)


def write_config(folder, **shape):
    configuration("llama", **shape).save_pretrained(folder)
    return folder


def write_model(folder, kind, seed=0):
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(configuration(kind))
    model.to(torch.bfloat16).save_pretrained(folder)
    return str(folder)


def write_eagle(folder):
    """An EAGLE draft layer for the llama. It reads the llama's last hidden state with the token."""
    torch.manual_seed(1)
    config, size = configuration("llama", num_hidden_layers=1), SHAPE["hidden_size"]
    layers = transformers.AutoModel.from_config(config).layers.state_dict(prefix="layers.")
    weights = {name: each for name, each in layers.items() if "input_layernorm" not in name}
    weights["fc.weight"] = torch.randn(size, 2 * size) / 16
    config.save_pretrained(folder)
    weights = {name: each.bfloat16() for name, each in weights.items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return str(folder)


def write_adapter(folder, seed):
    """A LoRA adapter for the llama."""
    torch.manual_seed(seed)
    size, name = SHAPE["hidden_size"], "base_model.model.model.layers.0.self_attn.v_proj"
    weights = {
        f"{name}.lora_A.weight": torch.randn(8, size) / 8,
        f"{name}.lora_B.weight": torch.randn(size, 8) / 8,
    }
    folder.mkdir(exist_ok=True)
    safetensors.torch.save_file(weights, folder / "adapter_model.safetensors")
    settings = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["v_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    return str(folder)
