"""Random-weight GGUF models, small enough to load and run in milliseconds."""

import gguf
import numpy as np

CHAT_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
END = 258


def byte_tokens():
    """GPT-2's printable stand-ins for the 256 bytes, so that token n is byte n."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


def write_tiny_model(
    path, arch="llama", head_size=32, heads=4, kv_heads=2, layers=2, context=4096, metadata=None,
    tensors=None, seed=0, template=CHAT_TEMPLATE, add_bos=False, suppressed=(),
):  # fmt: skip
    """Write a model with Llama's tensors. `metadata` and `tensors` add entries; None removes a tensor."""
    width, tokens = head_size * heads, [*byte_tokens(), "th", "<|start|>", "<|end|>"]
    writer = gguf.GGUFWriter(path, arch)
    entries = {
        "context_length": context,
        "embedding_length": width,
        "block_count": layers,
        "feed_forward_length": 2 * width,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    for key, value in (entries | (metadata or {})).items():
        add = {
            bool: writer.add_bool,
            int: writer.add_uint32,
            float: writer.add_float32,
            str: writer.add_string,
            list: writer.add_array,
        }
        add[type(value)](f"{arch}.{key}", value)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.NORMAL] * 257 + [gguf.TokenType.CONTROL] * 2)
    writer.add_token_merges(["t h"])
    writer.add_bos_token_id(END - 1)
    writer.add_eos_token_id(END)
    writer.add_add_bos_token(add_bos)
    if suppressed:
        writer.add_array("tokenizer.ggml.suppress_tokens", list(suppressed))
    if template:
        writer.add_chat_template(template)

    rng = np.random.default_rng(seed)

    def matrix(rows, columns, gain=1.0):
        return (rng.standard_normal((rows, columns)) * gain / columns**0.5).astype(np.float32)

    ones = np.ones(width, np.float32)
    output = matrix(len(tokens), width, 3.0)
    # Keep to printable ASCII, so that outputs are valid text and end only by their length.
    output[:32] = output[127:] = 0
    weights = {"token_embd.weight": matrix(len(tokens), width, 8.0), "output_norm.weight": ones}
    weights["output.weight"] = output
    for layer in range(layers):
        block = {
            "attn_norm": ones,
            "attn_q": matrix(width, width, 2.0),
            "attn_k": matrix(head_size * kv_heads, width, 2.0),
            "attn_v": matrix(head_size * kv_heads, width),
            "attn_output": matrix(width, width),
            "ffn_norm": ones,
            "ffn_gate": matrix(2 * width, width),
            "ffn_up": matrix(2 * width, width),
            "ffn_down": matrix(width, 2 * width),
        }
        weights |= {f"blk.{layer}.{name}.weight": value for name, value in block.items()}
    for name, value in (weights | (tensors or {})).items():
        if value is not None:
            writer.add_tensor(name, value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_adapter(path, pairs, arch="llama", alpha=8, invocation=None):
    """A LoRA adapter. `pairs` has, for each weight, its matrices A [rank, inputs] and B [outputs, rank]."""
    writer = gguf.GGUFWriter(path, arch)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", alpha)
    if invocation:
        kinds = gguf.GGUFValueType
        writer.add_key_value("adapter.alora.invocation_tokens", invocation, kinds.ARRAY, kinds.UINT32)
    for name, (down, up) in pairs.items():
        writer.add_tensor(f"{name}.lora_a", down)
        writer.add_tensor(f"{name}.lora_b", up)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
