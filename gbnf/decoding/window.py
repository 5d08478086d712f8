"""With `truncate`, drops the oldest content whenever the context is full."""

from collections.abc import Callable

from gbnf.chat.truncation import room_for_reply
from gbnf.decoding.items import Item, cells
from gbnf.errors import GenerationError


class Window:
    """Content is the text of the prompt's messages, at the indices that `content` gives, and the reply.

    All else stays: the system message, the instructions and the template's markup.
    """

    def __init__(self, n_ctx: int, prompt_length: int, content: Callable[[], list[range]]) -> None:
        self.dropped = 0
        self._n_ctx = n_ctx
        self._prompt_length = prompt_length
        self._content = content
        self._stays: list[bool] | None = None

    def slide(self, items: list[Item], to_come: int, *, newest: int = 1) -> list[Item]:
        """The items, less enough to make room for more if they fill the context. The `newest` stay."""
        if (size := cells(items)) < self._n_ctx:
            return items
        if self._stays is None:
            content = {index for indices in self._content() for index in indices}
            self._stays = [index not in content for index in range(self._prompt_length)]
        stays = self._stays + [False] * (len(items) - len(self._stays))
        fixed = cells([item for item, is_fixed in zip(items, stays, strict=True) if is_fixed])
        # Long instructions leave the content at least half of the rest.
        excess = size - self._n_ctx + room_for_reply(min(to_come, (self._n_ctx - fixed) // 2), self._n_ctx)
        kept = []
        for index, item in enumerate(items):
            if excess > 0 and not stays[index] and index < len(items) - newest:
                excess -= cells([item])
            else:
                kept.append(index)
        items = [items[index] for index in kept]
        if cells(items) >= self._n_ctx:
            raise GenerationError(
                f"the system message, instructions, images and markup take {fixed} tokens, and the context "
                f"holds {self._n_ctx}; truncate=True drops only the text of other messages. Load the "
                "model with a larger n_ctx, or shorten the system message, the schema or the tools.",
                option="prompt",
                code="context_length_exceeded",
            )
        self._stays = [stays[index] for index in kept if index < len(self._stays)]
        self.dropped += size - cells(items)
        return items
