"""Chat templates that are given by a user, or stored in a GGUF under one of llama.cpp's names."""

import os

from gbnf.errors import ModelError
from gbnf.llama.header import Header, as_path
from gbnf.support.files import read_text

_KEY = "tokenizer.chat_template"
_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def as_jinja(template: str) -> str:
    """The template itself, or the one that it names. A bare name would be rendered as the whole prompt."""
    if template.strip() == "chatml":
        return _CHATML
    if template and "{{" not in template:
        raise ModelError(
            f"the chat template is {template!r:.80}, which shows no message. Load the model with "
            "chat_template set to a Jinja template or its file, or write the prompt and pass raw=True."
        )
    return template


def read_template(given: str | os.PathLike[str]) -> str:
    """The Jinja of the `chat_template` option, which may also be a file or "chatml"."""
    if isinstance(given, str) and ("{{" in given or given == "chatml"):
        return as_jinja(given)
    path = as_path(given, "chat_template")
    if not os.path.isfile(path):
        raise ModelError(f'chat_template is neither Jinja, nor "chatml", nor a file: {given!r:.200}')
    return as_jinja(read_text(path, error=ModelError) or " ")


def set_template(header: Header, template: str) -> None:
    """Put this template in place of all of the header's own."""
    header.values = {key: value for key, value in header.values.items() if not key.startswith(_KEY)}
    header.values[_KEY] = template
