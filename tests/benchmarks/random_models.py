"""Networks of the pretrained models' shapes, with random weights. Making them needs no network.

They share one tokenizer, which is learnt from the Bible and filled up to each model's vocabulary.
"""

import json

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer, Tokenizer, processors

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SPECIAL_IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
TEMPLATE = (
    "{% for turn in messages %}<s>{{ turn.role }}\n{{ turn.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
BART_SIDE = {"layers": 6, "attention_heads": 12, "ffn_dim": 3072}
# Each has its task, its family, and where it differs from that family's default configuration.
SHAPES = {
    "t5-small": ("Seq2SeqLM", "t5", {"decoder_start_token_id": 1}),
    "bart-base": (
        "Seq2SeqLM",
        "bart",
        {f"{side}coder_{key}": size for side in ("en", "de") for key, size in BART_SIDE.items()}
        | {"d_model": 768},
    ),
    "roberta-base": ("MaskedLM", "roberta", {"max_position_embeddings": 514}),
    "gpt2": ("CausalLM", "gpt2", {}),
    "SmolLM2-1.7B": (
        "CausalLM",
        "llama",
        {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 24}
        | {"vocab_size": 49152, "tie_word_embeddings": True, "dtype": "bfloat16"},
    ),
}
TINY = {
    "t5": {"d_model": 16, "d_kv": 2, "d_ff": 16, "num_layers": 1},
    "bart": {"d_model": 12, "encoder_layers": 1, "decoder_layers": 1},
    "roberta": {"hidden_size": 12, "num_hidden_layers": 1},
    "gpt2": {"n_embd": 12, "n_layer": 1},
    "llama": {"hidden_size": 64, "num_hidden_layers": 1, "intermediate_size": 16},
}
TINY_VOCABULARY = 500


def save_all(folder, texts, device, tiny):
    """Write each model into a folder of its name. With `tiny`, they keep only their families."""
    learnt = ByteLevelBPETokenizer()
    size = TINY_VOCABULARY if tiny else 16_000
    learnt.train_from_iterator(texts, size, show_progress=False, special_tokens=SPECIAL)
    for name, (task, family, sizes) in SHAPES.items():
        if tiny:
            sizes = sizes | TINY[family] | {"vocab_size": TINY_VOCABULARY}
        config = transformers.AutoConfig.for_model(family, **sizes, **SPECIAL_IDS)
        with torch.device(device):
            network = getattr(transformers, f"AutoModelFor{task}").from_config(config)
        network.save_pretrained(folder / name)
        _tokenizer(learnt, config).save_pretrained(folder / name)


def _tokenizer(learnt, config):
    spec = json.loads(learnt.to_str())
    vocabulary = spec["model"]["vocab"]
    vocabulary |= {f"Ġfiller{n}": n for n in range(len(vocabulary), config.vocab_size)}
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    around = {"t5": "$A </s>", "bart": "<s> $A </s>", "roberta": "<s> $A </s>"}
    tokenizer.post_processor = processors.TemplateProcessing(
        around.get(config.model_type, "$A"), special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    roles = ("bos_token", "pad_token", "eos_token", "unk_token", "mask_token")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        chat_template=TEMPLATE,
        model_max_length=512,
        model_input_names=["input_ids", "attention_mask"],
        **dict(zip(roles, SPECIAL, strict=True)),
    )
