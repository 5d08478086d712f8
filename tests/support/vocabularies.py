"""Small vocabularies, written as GGUF files."""

import string

import gguf
from gguf import TokenType

CONTROL = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
USER_DEFINED = ["<think>", "</think>"]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_WORDS = "the and name age true false null hello world user assistant ab abc ba aa bb 12 00 été 日本"
_PUNCTUATION = ['{"', '":', '",', '"}', '▁"', "▁{", "▁[", "],", "},", "▁▁", "▁▁▁▁"]


def sentencepiece_pieces():
    """Ordinary pieces, best first. Each is a shorter piece plus a character, so merging can reach it."""
    words = _WORDS.split()
    wholes = _PUNCTUATION + words + ["▁" + word for word in words] + ["▁" + c for c in "abcxyz"]
    longer = [whole[:end] for whole in wholes for end in range(2, len(whole) + 1)]
    characters = "▁" + string.ascii_letters + string.digits + string.punctuation + "éà日本"
    return list(dict.fromkeys([*longer, *characters]))


def sentencepiece_gguf(path, *, byte_fallback=True, chat_template=CHAT_TEMPLATE, extra=()):
    """Write about 450 tokens in Llama 2's manner: 0 is <unk>, 1 <s>, 2 </s>; no weights. Returns `path`."""
    tokens = [("<unk>", TokenType.UNKNOWN)]
    tokens += [(text, TokenType.CONTROL) for text in CONTROL]
    tokens += [(f"<0x{byte:02X}>", TokenType.BYTE) for byte in range(256 if byte_fallback else 0)]
    tokens += [(text, TokenType.NORMAL) for text in [*sentencepiece_pieces(), *extra]]
    tokens += [(text, TokenType.USER_DEFINED) for text in USER_DEFINED]

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind.value for _, kind in tokens])
    writer.add_token_scores([-float(rank) for rank in range(len(tokens))])
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(True)
    if chat_template:
        writer.add_chat_template(chat_template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
