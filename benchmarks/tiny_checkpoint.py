"""Writes a checkpoint with a few layers of random weights. Run it with vLLM's own Python.

    python tiny_checkpoint.py ARCHITECTURE TOKENIZER_FOLDER OUTPUT_FOLDER [SYSTEM_PROMPT]

A Gemma 2 checkpoint stores its tied head, as quantised copies of that model do.
"""

import sys
from pathlib import Path

import transformers
from safetensors.torch import load_file, save_file

# The parsers and processors of vLLM look for these in the vocabulary.
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>"]
TAGS += ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "[IMG]"]
TEXT = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "max_position_embeddings": 4096,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
HYBRID = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "head_dim": 256,
}
VISION = {"hidden_size": 64, "intermediate_size": 64}
QWEN_VISION = VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 128}
OTHER_VISION = VISION | {"num_hidden_layers": 1, "num_attention_heads": 1}
GEMMA4 = {
    "layer_types": ["sliding_attention", "full_attention"],
    "global_head_dim": 128,
    "hidden_size_per_layer_input": 0,
}
CHANGES = {
    "Qwen3MoeForCausalLM": (EXPERTS, None),
    "GptOssForCausalLM": ({"num_local_experts": 4, "num_experts_per_tok": 2}, None),
    "Qwen3_5ForConditionalGeneration": (HYBRID, QWEN_VISION),
    "Qwen3_5MoeForConditionalGeneration": (HYBRID | EXPERTS, QWEN_VISION),
    "Mistral3ForConditionalGeneration": ({}, OTHER_VISION),
    "Gemma4ForConditionalGeneration": (GEMMA4, OTHER_VISION | {"num_key_value_heads": 1}),
}
"""For each architecture, the changes to its text model and its image encoder's settings."""


def main(architecture, tokenizer_folder, folder, system_prompt=None):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    tokenizer.add_tokens(TAGS)
    if system_prompt:
        opening = f"<|im_start|>system\n{system_prompt}<|im_end|>\n"
        tokenizer.chat_template = opening + tokenizer.chat_template
    tokenizer.save_pretrained(folder)
    ids = {f"{x}_token_id": getattr(tokenizer, f"{x}_token_id") for x in ("bos", "eos", "pad")}
    changes, vision = CHANGES.get(architecture, ({}, None))
    text = TEXT | ids | {"vocab_size": len(tokenizer)} | changes
    model_class = getattr(transformers, architecture)
    settings = {"text_config": text, "vision_config": vision} if vision else text
    transformers.set_seed(0)
    model_class(model_class.config_class(**settings)).bfloat16().save_pretrained(folder)
    if architecture == "Gemma2ForCausalLM":
        tensors = load_file(weights := Path(folder, "model.safetensors"))
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        save_file(tensors, weights, {"format": "pt"})


if __name__ == "__main__":
    main(*sys.argv[1:])
