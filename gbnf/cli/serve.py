"""`gbnf serve`."""

from dataclasses import fields
from functools import partial
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from gbnf.cli.model_options import open_model, with_model_flags
from gbnf.errors import Error
from gbnf.server.settings import Settings, is_loopback

_access = partial(typer.Option, rich_help_panel="Access")


def _limit(help: str, least: float = 1) -> Any:
    return typer.Option(help=help, min=least, max=10**9, rich_help_panel="Limits")


@with_model_flags()
def serve(
    context: typer.Context,
    *,
    loading: dict[str, Any],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Settings.host,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = Settings.port,
    api_key: Annotated[
        str | None, _access(envvar="GBNF_API_KEY", metavar="KEY", help="The key that clients must send.")
    ] = None,
    no_api_key: Annotated[
        bool, _access("--no-api-key", help="Serve an address beyond loopback to anyone who can reach it.")
    ] = False,
    allowed_hosts: Annotated[
        list[str] | None,
        _access("--allow-host", metavar="NAME", help="A Host header to take on loopback, as from a proxy."),
    ] = None,
    allowed_origins: Annotated[
        list[str] | None,
        _access("--allow-origin", metavar="URL", help="An origin whose pages may call the server (CORS)."),
    ] = None,
    show_cached_tokens: Annotated[
        bool, _access("--show-cached-tokens", help="Tell clients, who could then guess each other's prompts.")
    ] = False,
    max_requests: Annotated[
        int, _limit("Requests running or waiting; more get a 503.")
    ] = Settings.max_requests,
    max_body_mb: Annotated[float, _limit("The size of a request.", 0.001)] = Settings.max_body_mb,
    max_tokens: Annotated[
        int | None, _limit("The default and the limit for a reply. Without it, the room in the context.")
    ] = None,
    timeout: Annotated[float, _limit("Seconds for a reply, waiting included.", 0.001)] = Settings.timeout,
    grammar_timeout: Annotated[
        float, _limit("Seconds to compile a constraint, and again for slow matching.", 0.001)
    ] = Settings.grammar_timeout,
) -> None:
    """Serve a model through OpenAI's API."""
    if api_key is not None and not (api_key and all("!" <= character <= "~" for character in api_key)):
        raise typer.BadParameter("the API key must be printable ASCII, with no spaces")
    if api_key and no_api_key:
        raise typer.BadParameter("--no-api-key was given beside a key (--api-key or GBNF_API_KEY)")
    if not (is_loopback(host) or api_key or no_api_key):
        raise typer.BadParameter(
            f"other machines may reach {host!r}, so it needs --api-key (or GBNF_API_KEY). "
            "To serve it without a key, pass --no-api-key"
        )
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise Error("the server needs an extra: pip install 'llama-gbnf[serve]'")
    from gbnf.server import process

    given = {each.name: context.params[each.name] for each in fields(Settings)}
    given["allowed_origins"] = [origin.rstrip("/") for origin in allowed_origins or ()]
    settings = Settings(**given)
    with process.listen(settings) as listener, open_model(loading) as model:
        process.run(model, settings, listener)
