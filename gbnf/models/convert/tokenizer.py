"""Carries tokenizer.json over to a GGUF header."""

import re
from pathlib import Path
from typing import Any

import gguf
from gguf import TokenType

from gbnf.errors import ModelError
from gbnf.models.convert.checkpoint import Unsupported, read_json

_CONTROL_SPELLING = re.compile(r"<[|\uff5c].+[|\uff5c]>")  # Not every tokenizer marks these as special.
_GPT2_WORDS = "words"
_SINGLE_DIGITS = "digits"
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"

# llama.cpp has its rules for splitting text built in. These are its names for a tokenizer's steps.
_SPLITTING_NAMES = {
    (_GPT2_WORDS,): "gpt-2",
    (_SINGLE_DIGITS, _GPT2_WORDS): "smollm",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|" + _REST,): "llama-bpe",
    (_CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|" + _REST,): "qwen2",
}


def add_tokenizer(header: gguf.GGUFWriter, folder: Path, n_tokens: int) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    read_json(folder / "tokenizer_config.json", optional=True)  # gguf would not say what is wrong with it.
    model = tokenizer["model"]
    if model.get("type", "BPE") != "BPE":
        raise Unsupported(f"its tokenizer is of the type {model['type']}, not BPE")
    is_sentencepiece = bool(model.get("byte_fallback"))
    texts, types = _tokens(tokenizer, n_tokens, is_sentencepiece)
    header.add_token_list(texts)
    header.add_token_types(types)
    if is_sentencepiece:
        header.add_tokenizer_model("llama")
        header.add_tokenizer_pre("default")
        header.add_token_scores(_scores(texts, model["merges"]))
        header.add_add_space_prefix(_adds_space(tokenizer))
    else:
        header.add_tokenizer_model("gpt2")
        header.add_tokenizer_pre(_splitting_name(tokenizer))
    special = gguf.SpecialVocab(folder, load_merges=not is_sentencepiece, n_vocab=n_tokens)
    special.add_special_token.setdefault("bos", False)
    if special.chat_template is None and (folder / "chat_template.jinja").is_file():
        special.chat_template = (folder / "chat_template.jinja").read_text(encoding="utf-8")
    _add_end_tokens(special.special_token_ids, folder, n_tokens)
    special.add_to_gguf(header, quiet=True)


def _tokens(tokenizer: dict[str, Any], count: int, is_sentencepiece: bool) -> tuple[list[str], list[int]]:
    entries = {token: (text, TokenType.NORMAL) for text, token in tokenizer["model"]["vocab"].items()}
    for added in tokenizer.get("added_tokens") or []:
        text = added["content"]
        is_control = added["special"] or _CONTROL_SPELLING.fullmatch(text)
        kind = TokenType.CONTROL if is_control else TokenType.USER_DEFINED
        if kind == TokenType.USER_DEFINED and is_sentencepiece:
            text = text.replace("▁", " ")  # llama.cpp takes an added token's text as it stands.
        entries[added["id"]] = text, kind
    if is_sentencepiece:
        for token, (text, _) in entries.items():
            if re.fullmatch(r"<0x[0-9A-F]{2}>", text):
                entries[token] = text, TokenType.BYTE
            elif text == tokenizer["model"].get("unk_token"):
                entries[token] = text, TokenType.UNKNOWN
    if max(entries) >= count:
        raise ModelError(f"its tokenizer has the token {max(entries)}, but vocab_size is {count}")
    listed = [entries.get(token, (f"[PAD{token}]", TokenType.UNUSED)) for token in range(count)]
    texts = [text for text, _ in listed]
    if len(set(texts)) < count:
        raise Unsupported("two tokens of its tokenizer have the same text")
    return texts, [kind.value for _, kind in listed]


def _scores(texts: list[str], merges: list[str | list[str]]) -> list[float]:
    """SentencePiece joins the pair whose result scores highest, where BPE takes the earliest merge."""
    ranks: dict[str, int] = {}
    for rank, merge in enumerate(merges):
        ranks.setdefault("".join(merge.split(" ", 1) if isinstance(merge, str) else merge), rank)
    return [-float(ranks.get(text, len(merges))) for text in texts]


def _steps(tokenizer: dict[str, Any], stage: str) -> list[dict[str, Any]]:
    """The steps of "normalizer" or "pre_tokenizer", which is one step or a sequence of them."""
    step = tokenizer.get(stage)
    return [] if step is None else list(step.get(stage.replace("_", "") + "s", [step]))


def _adds_space(tokenizer: dict[str, Any]) -> bool:
    steps = _steps(tokenizer, "normalizer") + _steps(tokenizer, "pre_tokenizer")
    for step in steps:
        if step["type"] not in ("Prepend", "Replace", "Metaspace"):
            raise Unsupported(f"its tokenizer has a {step['type']} step, which llama.cpp would not apply")
    return any(
        step["type"] == "Prepend" or (step["type"] == "Metaspace" and step.get("prepend_scheme") != "never")
        for step in steps
    )


def _splitting_name(tokenizer: dict[str, Any]) -> str:
    described = []
    for step in _steps(tokenizer, "pre_tokenizer"):
        if step["type"] == "ByteLevel" and not step.get("add_prefix_space"):
            described += [_GPT2_WORDS] if step.get("use_regex", True) else []
        elif step["type"] == "Digits" and step.get("individual_digits"):
            described.append(_SINGLE_DIGITS)
        else:
            described.append(step.get("pattern", {}).get("Regex", step["type"]))
    normalizers = {step["type"] for step in _steps(tokenizer, "normalizer")}
    if tuple(described) not in _SPLITTING_NAMES or normalizers - {"NFC"}:
        raise Unsupported("its tokenizer splits text in a way that this converter does not know")
    name = _SPLITTING_NAMES[tuple(described)]
    # "llama-bpe" also keeps a word whole if it is a token. "dbrx" splits alike, but always merges.
    return "dbrx" if name == "llama-bpe" and tokenizer["model"].get("ignore_merges") is False else name


def _add_end_tokens(ids: dict[str, int], folder: Path, n_tokens: int) -> None:
    """A model may list more end tokens than its tokenizer does. A GGUF has three places for them."""
    listed = read_json(folder / "generation_config.json", optional=True).get("eos_token_id")
    for token in listed if isinstance(listed, list) else [listed]:
        places = ("eos", "eot", "eom")
        if type(token) is int and 0 <= token < n_tokens and token not in map(ids.get, places):
            ids.setdefault(next((place for place in places if place not in ids), "eos"), token)
