"""A frozen network's features of texts."""

from functools import cached_property
from typing import TYPE_CHECKING

from densa.encoding.pretrained import Backbone

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

_MAX_TOKENS = 256  # Attention's cost grows with the square of the length.


class TextBackbone(Backbone[str]):
    """Summarises a text by the mean over its tokens."""

    kind = "text"
    default = "sentence-transformers/all-MiniLM-L6-v2"

    def _probe_input(self) -> str:
        return "Four small boats sailed past the harbour wall."

    def _summarise(self, network: "PreTrainedModel", one: str) -> "Tensor":
        text, limit = one.encode(errors="replace").decode(), min(_MAX_TOKENS, self._tokenizer.model_max_length)
        tokens = self._tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
        return network(**tokens).last_hidden_state[0].mean(0)

    @cached_property
    def _tokenizer(self) -> "PreTrainedTokenizerBase":
        import transformers

        return transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
