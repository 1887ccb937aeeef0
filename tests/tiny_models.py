"""Real architectures and tokenizers from Hugging Face, with tiny random weights."""

T5, BART, GPT2 = "google-t5/t5-small", "facebook/bart-large-cnn", "distilbert/distilgpt2"
BERT = "distilbert/distilbert-base-uncased"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROBERTA = "FacebookAI/roberta-base"
BART_SIZES = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
TINY = {
    T5: (
        "Seq2SeqLM",
        {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_decoder_layers": 1},
    ),
    BART: (
        "Seq2SeqLM",
        {f"{side}coder_{k}": v for side in ("en", "de") for k, v in BART_SIZES.items()}
        | {"d_model": 16},
    ),
    ROBERTA: (
        "MaskedLM",
        {
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
        },
    ),
    SMOL: (
        "CausalLM",
        {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
        | {"num_attention_heads": 2, "num_key_value_heads": 2},
    ),
    GPT2: ("CausalLM", {"n_embd": 16, "n_layer": 1, "n_head": 2}),
    BERT: (
        "MaskedLM",
        {"dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2, "max_position_embeddings": 34},
    ),
}


def save_tiny(name, path):
    import transformers

    kind, sizes = TINY[name]
    config = transformers.AutoConfig.from_pretrained(name, **sizes)
    getattr(transformers, f"AutoModelFor{kind}").from_config(config).save_pretrained(path)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(path)
