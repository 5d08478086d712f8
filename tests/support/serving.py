"""A real server on a free port of loopback, in a thread, and OpenAI's client for it."""

import http.client
import json
import random
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import openai
from prometheus_client.parser import text_string_to_metric_families

from gbnf.server import process
from gbnf.server.settings import Settings
from tests.support.chats import family
from tests.support.scripted import scripted_model, writes

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "The weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}},
            "required": ["city"],
        },
    },
}
CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "%s"}}\n</tool_call>'


@dataclass
class Served:
    model: object
    port: int
    client: openai.OpenAI

    def chat(self, messages=HELLO, **fields):
        """Every field is sent as it is, and the client checks the reply strictly against its types."""
        stream = fields.pop("stream", False)
        return self.client.chat.completions.create(
            model="any", messages=messages, stream=stream, extra_body=fields
        )

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, body, path=CHAT, *, method="POST", headers=None):
        """Send a request, and return its open connection."""
        connection = self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, data, {"Content-Type": "application/json", **(headers or {})})
        return connection

    def fetch(self, *request, **options):
        """The response to `send`, with its body in `text`."""
        with closing(self.send(*request, **options)) as connection:
            response = connection.getresponse()
            response.text = response.read().decode()
        return response


def as_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def client_for(port, key="unused"):
    return openai.OpenAI(
        base_url=f"http://127.0.0.1:{port}/v1",
        api_key=key,
        max_retries=0,
        timeout=120,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    )


@contextmanager
def serving(model, **flags):
    settings = Settings(port=0, **flags)
    server = process.uvicorn_server(model, settings)
    with process.listen(settings) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with client_for(port, settings.api_key or "unused") as client:
                yield Served(model, port, client)
        finally:
            server.should_exit = True
            thread.join(60)


def endless(seconds=0.005):
    """A model that writes "a" and "b" for ever, in no order that repeats, and takes `seconds` for each."""
    vocabulary = family("plain")
    logits = [writes(vocabulary, letter)([], []) for letter in "ab"]

    def script(prompt, reply):
        time.sleep(seconds)
        return random.Random(len(reply)).choice(logits)

    return scripted_model(vocabulary, script, n_ctx=8192)


def metric(served, name, **labels):
    families = text_string_to_metric_families(served.fetch(None, "/metrics", method="GET").text)
    samples = [sample for family in families for sample in family.samples if sample.name == f"gbnf_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
