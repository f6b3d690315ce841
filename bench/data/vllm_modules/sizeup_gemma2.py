"""Lets vLLM load a Gemma 2 checkpoint that stores a copy of its embeddings as lm_head."""

from vllm.model_executor.models import gemma2


class Gemma2ForCausalLM(gemma2.Gemma2ForCausalLM):
    def load_weights(self, weights):
        return super().load_weights(w for w in weights if not w[0].startswith("lm_head."))
