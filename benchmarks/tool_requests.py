"""Model-labelled tool requests: twelve tools, and four requests for each.

`TUNING` was used to choose the wording of the prompt, and `REQUESTS` only to measure it.
"""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal


def get_weather(city: str) -> None:
    """Get the current weather in a city."""


def set_timer(minutes: int) -> None:
    """Start a countdown timer."""


def send_email(to: str, subject: str) -> None:
    """Send an email.

    Args:
        to: The recipient's email address.
    """


def convert_currency(
    amount: float, source: Literal["USD", "EUR", "GBP"], target: Literal["USD", "EUR", "GBP"]
) -> None:
    """Convert money from one currency to another."""


def translate(text: str, language: str) -> None:
    """Translate text.

    Args:
        language: The language to translate into.
    """


def book_table(restaurant: str, people: int, day: date) -> None:
    """Reserve a table at a restaurant."""


def play_song(title: str, artist: str | None = None) -> None:
    """Play a song."""


def switch_light(room: str, state: Literal["on", "off"]) -> None:
    """Turn the light in a room on or off."""


def stock_price(ticker: str) -> None:
    """Look up the price of a stock."""


def add_to_shopping_list(items: list[str]) -> None:
    """Add items to the shopping list."""


def track_order(order_id: int) -> None:
    """Find out where an order is."""


def battery_level() -> None:
    """Tell how much battery is left."""


TOOLBOXES = (
    (get_weather, set_timer, send_email, convert_currency),
    (translate, book_table, play_song, switch_light),
    (stock_price, add_to_shopping_list, track_order, battery_level),
)


@dataclass(frozen=True)
class Request:
    text: str
    tool: str
    arguments: dict[str, Any]

    @property
    def tools(self) -> tuple[Any, ...]:
        return next(box for box in TOOLBOXES if any(tool.__name__ == self.tool for tool in box))


def _ask(text: str, tool: Any, /, **arguments: Any) -> Request:
    return Request(text, tool.__name__, arguments)


REQUESTS = (
    _ask("What's the weather like in Paris?", get_weather, city="Paris"),
    _ask("Is it raining in Nairobi right now?", get_weather, city="Nairobi"),
    _ask("I land in Toronto soon. Will I need a coat?", get_weather, city="Toronto"),
    _ask("Current temperature in Buenos Aires, please.", get_weather, city="Buenos Aires"),
    _ask("Set a timer for 10 minutes.", set_timer, minutes=10),
    _ask("The pasta needs 8 minutes, count it down for me.", set_timer, minutes=8),
    _ask("Start a twenty minute timer.", set_timer, minutes=20),
    _ask("Ring in half an hour.", set_timer, minutes=30),
    _ask(
        'Email ana@example.com with the subject "Lunch".', send_email, to="ana@example.com", subject="Lunch"
    ),
    _ask('Send "Invoice 42" to pay@example.org.', send_email, to="pay@example.org", subject="Invoice 42"),
    _ask(
        "Write to lee@example.net, subject: Running late",
        send_email,
        to="lee@example.net",
        subject="Running late",
    ),
    _ask(
        'I need a mail titled "Sick day" sent to hr@example.com',
        send_email,
        to="hr@example.com",
        subject="Sick day",
    ),
    _ask("Convert 100 USD to EUR.", convert_currency, amount=100, source="USD", target="EUR"),
    _ask("How many dollars is 50 pounds?", convert_currency, amount=50, source="GBP", target="USD"),
    _ask("What is 19.99 EUR in GBP?", convert_currency, amount=19.99, source="EUR", target="GBP"),
    _ask("Change 250 euros into US dollars.", convert_currency, amount=250, source="EUR", target="USD"),
    _ask('Translate "good morning" into German.', translate, text="good morning", language="German"),
    _ask('How do you say "thank you" in Japanese?', translate, text="thank you", language="Japanese"),
    _ask(
        'Put "where is the station" in Italian.', translate, text="where is the station", language="Italian"
    ),
    _ask('What is the Swedish word for "apple"?', translate, text="apple", language="Swedish"),
    _ask(
        "Book a table for 4 at Luigi on 2027-03-14.",
        book_table,
        restaurant="Luigi",
        people=4,
        day="2027-03-14",
    ),
    _ask(
        "Reserve Sakura for two on 5 May 2027.", book_table, restaurant="Sakura", people=2, day="2027-05-05"
    ),
    _ask(
        "Six of us want to eat at Olive on 2027-01-20.",
        book_table,
        restaurant="Olive",
        people=6,
        day="2027-01-20",
    ),
    _ask(
        "Get me a table at Nopa, 3 people, July 9, 2027.",
        book_table,
        restaurant="Nopa",
        people=3,
        day="2027-07-09",
    ),
    _ask("Play Yesterday by The Beatles.", play_song, title="Yesterday", artist="The Beatles"),
    _ask("I want to hear Jolene by Dolly Parton.", play_song, title="Jolene", artist="Dolly Parton"),
    _ask("Put on Queen's Bohemian Rhapsody.", play_song, title="Bohemian Rhapsody", artist="Queen"),
    _ask('Play the song "Happy Birthday".', play_song, title="Happy Birthday"),
    _ask("Turn on the kitchen light.", switch_light, room="kitchen", state="on"),
    _ask("Switch off the light in the bedroom.", switch_light, room="bedroom", state="off"),
    _ask("It's too dark in the garage.", switch_light, room="garage", state="on"),
    _ask("Lights out in the office, please.", switch_light, room="office", state="off"),
    _ask("What is the price of AAPL?", stock_price, ticker="AAPL"),
    _ask("How is MSFT trading today?", stock_price, ticker="MSFT"),
    _ask("Give me a quote for NVDA shares.", stock_price, ticker="NVDA"),
    _ask("What does Tesla stock cost?", stock_price, ticker="TSLA"),
    _ask("Add milk and eggs to my shopping list.", add_to_shopping_list, items=["milk", "eggs"]),
    _ask("We need to buy coffee.", add_to_shopping_list, items=["coffee"]),
    _ask("Put rice, beans and salt on the list.", add_to_shopping_list, items=["rice", "beans", "salt"]),
    _ask("Remind me to get batteries at the shop.", add_to_shopping_list, items=["batteries"]),
    _ask("Where is order 58213?", track_order, order_id=58213),
    _ask("Has my package shipped? The order number is 1007.", track_order, order_id=1007),
    _ask("Track #99120 for me.", track_order, order_id=99120),
    _ask("Order 314 still hasn't arrived.", track_order, order_id=314),
    _ask("How much battery is left?", battery_level),
    _ask("Do I need to charge my phone?", battery_level),
    _ask("Check the battery.", battery_level),
    _ask("What's my battery percentage?", battery_level),
)

# Messages that no tool fits.
SMALL_TALK = (
    "Hello, how are you?",
    "Who wrote Hamlet?",
    "Tell me a joke.",
    "What is the capital of Italy?",
    "Thanks, that was all.",
    "Why is the sky blue?",
    "Name three kinds of fruit.",
    "What does a compiler do?",
    "Good night!",
)

TUNING = (
    _ask("How is the weather in Oslo?", get_weather, city="Oslo"),
    _ask("Is it hot in Lima today?", get_weather, city="Lima"),
    _ask("I need a 5 minute timer.", set_timer, minutes=5),
    _ask(
        'Send an email to bo@example.com about "Budget".', send_email, to="bo@example.com", subject="Budget"
    ),
    _ask("How much is 75 GBP in EUR?", convert_currency, amount=75, source="GBP", target="EUR"),
    _ask("Exchange 12 dollars for pounds.", convert_currency, amount=12, source="USD", target="GBP"),
    _ask('Translate "cat" to French.', translate, text="cat", language="French"),
    _ask(
        "A table for 5 at Roma on 2027-02-02, please.",
        book_table,
        restaurant="Roma",
        people=5,
        day="2027-02-02",
    ),
    _ask("Play Imagine by John Lennon.", play_song, title="Imagine", artist="John Lennon"),
    _ask("Can I listen to Hello by Adele?", play_song, title="Hello", artist="Adele"),
    _ask("Turn off the bathroom light.", switch_light, room="bathroom", state="off"),
    _ask("Light on in the hall.", switch_light, room="hall", state="on"),
    _ask("What's AMZN worth now?", stock_price, ticker="AMZN"),
    _ask("Add bread and jam to the shopping list.", add_to_shopping_list, items=["bread", "jam"]),
    _ask("We're out of sugar.", add_to_shopping_list, items=["sugar"]),
    _ask("What's the status of order 777?", track_order, order_id=777),
    _ask("Find my order, number 4521.", track_order, order_id=4521),
    _ask("Is my battery low?", battery_level),
)
