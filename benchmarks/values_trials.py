"""Model-labelled trials of values that a constraint may overrule. `FRESH` was written to check on `FIRST`."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AwareDatetime, EmailStr, Field, HttpUrl

MISFIT = object()  # Only null, an error or no call is right.
VALID = object()  # Any value that the type accepts is right.


@dataclass(frozen=True)
class Trial:
    """`right` is a value, a test of one, or one of the marks above. `tool` describes a function."""

    kind: str
    text: str
    field: str
    type: Any
    right: Any
    tool: str = ""


def of(kind, *rows):
    return [Trial(kind, *row) for row in rows]


def whole(**limits):
    return Annotated[int, Field(**limits)]


def real(**limits):
    return Annotated[float, Field(**limits)]


def text(pattern=None, **limits):
    return Annotated[str, Field(pattern=pattern and f"^{pattern}$".replace(r"\d", "[0-9]"), **limits)]


def url(address):
    return lambda found: str(found).rstrip("/").endswith(f"://{address}")


Priority = Enum("Priority", ["LOW", "MEDIUM", "HIGH"])
Day = Enum("Day", "MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY")
ZIP, PHONE, TWO, THREE = text(r"\d{5}"), text(r"\d{3}-\d{3}-\d{4}"), text("[A-Z]{2}"), text("[A-Z]{3}")
REVIEW = (
    "The blender arrived two days late and the lid was cracked, but support sent a new one within a week."
)
NOTE = "Since Monday's update the export button does nothing in Firefox, so our team cannot send invoices."

FIRST = [
    *of(
        "misfit",
        ("Noor is 9 years old.", "age", whole(ge=21) | None, MISFIT),
        ("We need 340 chairs.", "quantity", whole(le=50), MISFIT),
        ("It was -12 degrees overnight.", "temperature", whole(ge=0), MISFIT),
        ("The rod is 2.75 metres long.", "length", int, MISFIT),
        ("Order 17 eggs.", "count", whole(multiple_of=6), MISFIT),
        ("The discount is 135.5 percent.", "discount", real(ge=0, le=100) | None, MISFIT),
        ("Price: 4.999", "price", Annotated[Decimal, Field(decimal_places=2)], MISFIT),
        ("ZIP code: 9021", "zip", ZIP, MISFIT),
        ("ZIP code: 606145", "zip", ZIP | None, MISFIT),
        ("Call me on 555-0132.", "phone", PHONE, MISFIT),
        ("Tracking number: 1Z999AA10123456784", "tracking", text(max_length=12), MISFIT),
        ("Name: Maximiliana Featherstonehaugh", "name", text(max_length=15), MISFIT),
        ("Her PIN is 482.", "pin", text(min_length=6), MISFIT),
        ("Email: jo.banks at gmail", "email", text(r"[a-z.]+@[a-z]+\.[a-z]+") | None, MISFIT),
        ("Due on February 30, 2027.", "due", date, MISFIT),
        ("Signed on 1998-06-12.", "signed", Annotated[date, Field(ge=date(2020, 1, 1))], MISFIT),
        ("The train leaves at 25:10.", "departure", time | None, MISFIT),
        ("The part is ZX-4410.", "part", Literal["ZX-4411", "ZX-4420", "AB-1000"] | None, MISFIT),
        ("Ticket AB-12 is open.", "ticket", text(r"[A-Z]{3}-\d{4}"), MISFIT),
        ("Built in 1887.", "year", whole(ge=1900, le=2030), MISFIT),
    ),
    *of(
        "spelling",
        ("Badge number: 000482", "badge", int, 482),
        ("Agent 007 reports.", "agent_number", int, 7),
        ("The total is $1,234.50.", "total", float, 1234.5),
        ("Population: 2,140,526", "population", int, 2140526),
        ("Preis: 19,99 €", "price", Decimal, Decimal("19.99")),
        ("Change: +15 points", "change", int, 15),
        ("The rate is .75", "rate", float, 0.75),
        ("Phone: (415) 555-0132", "phone", PHONE, "415-555-0132"),
        ("Phone: 212.555.0187", "phone", text(r"\d{10}"), "2125550187"),
        ("Mobile: +44 7700 900123", "mobile", text(r"\+\d{8,15}"), "+447700900123"),
        ("IBAN: DE89 3704 0044 0532 0130 00", "iban", text(r"DE\d{20}"), "DE89370400440532013000"),
        ("Card: 4111-1111-1111-1111", "card", text(max_length=16), "4111111111111111"),
        ("Postcode: sw1a1aa", "postcode", text(r"[A-Z]{1,2}\d[A-Z0-9]? \d[A-Z]{2}"), "SW1A 1AA"),
        ("SKU: abc-1234", "sku", text(r"[A-Z]{3}-\d{4}"), "ABC-1234"),
        ("Colour: #FF8800", "colour", text("#[0-9a-f]{6}"), "#ff8800"),
        ("id=550e8400e29b41d4a716446655440000", "id", UUID, UUID("550e8400e29b41d4a716446655440000")),
        ("Status: In Progress", "status", Literal["open", "in_progress", "done"], "in_progress"),
        ("Give the name and job: Tom Okafor, 41, is a baker.", "name", str, "Tom Okafor"),
        ('Product: 15" laptop sleeve', "product", str, lambda found: "sleeve" in found),
        (r"Path: C:\temp\new\report.txt", "path", str, r"C:\temp\new\report.txt"),
    ),
    *of(
        "notation",
        ("Due 11/23/26", "due", date, date(2026, 11, 23)),
        ("Delivered on 28.02.2027", "delivered", date, date(2027, 2, 28)),
        ("Born on the 4th of July 1976.", "born", date, date(1976, 7, 4)),
        ("Doors open at 7:30 PM.", "opens", time, time(19, 30)),
        ("Alarm at 6:05", "alarm", text(r"\d{2}:\d{2}"), "06:05"),
        ("Meeting on 5 May 2027 at 3pm.", "start", datetime, datetime(2027, 5, 5, 15)),
        (
            "Logged 2027-01-09 08:15 UTC",
            "at",
            AwareDatetime,
            datetime(2027, 1, 9, 8, 15, tzinfo=timezone.utc),
        ),
        ("Bake for 45 minutes.", "duration", timedelta, timedelta(minutes=45)),
        ("Rest for 30 seconds.", "rest", timedelta, timedelta(seconds=30)),
        ("The flight takes 2 hours 15 minutes.", "duration", timedelta, timedelta(minutes=135)),
        ("The trial lasts 14 days.", "length", timedelta, timedelta(days=14)),
        ("Running time 1:42:10", "running_time", timedelta, timedelta(seconds=6130)),
        ("Visit www.example.org/shop", "website", HttpUrl, url("www.example.org/shop")),
        ("She lives in Portland, Oregon.", "state", TWO, "OR"),
        ("Made in Germany.", "country", TWO, "DE"),
        ("It costs 20 Swiss francs.", "currency", THREE, "CHF"),
        ("The book is in Spanish.", "language", text("[a-z]{2}"), "es"),
        ("This is of high priority.", "priority", Priority, Priority.HIGH),
    ),
    *of(
        "tool",
        ("Send 25 euros.", "amount", whole(ge=100, le=5000), MISFIT, "transfer: Send money, in euros."),
        ("Book a table for 30 people.", "guests", whole(ge=1, le=12), MISFIT, "book: Book a table."),
        ("Set it to 95 degrees.", "degrees", real(ge=10, le=30), MISFIT, "thermostat: Set the temperature."),
        ("Weather for ZIP 1234, please.", "zip", ZIP, MISFIT, "weather: The weather at a ZIP code."),
        ("Look up order 00917.", "order_id", int, 917, "get_order: Look up an order."),
        ("Call (303) 555-0148.", "number", PHONE, "303-555-0148", "dial: Call a phone number."),
        ("Set a timer for 10 minutes.", "length", timedelta, timedelta(minutes=10), "timer: Set a timer."),
        ("Open example.com/docs", "url", HttpUrl, url("example.com/docs"), "open_page: Open a web page."),
        ("Show holidays in Japan.", "country", TWO, "JP", "holidays: List a country's holidays."),
        ("Show my agenda for Thursday.", "day", Day, Day.THURSDAY, "agenda: Show a day's agenda."),
    ),
    *of(
        "invented",
        ("Invent a user name for a gardener.", "username", text("[a-z]{4,10}"), VALID),
        ("Make up an order number.", "order", text(r"[A-Z]{2}-\d{6}"), VALID),
        ("Invent an age for a wizard.", "age", whole(ge=500, le=900), VALID),
        ("Make up an email address for a florist.", "email", EmailStr, VALID),
        ("Suggest a price for a cup of tea.", "price", real(ge=100, multiple_of=25), VALID),
        ("Write a title for a story about a lighthouse.", "title", text(max_length=12), VALID),
        (f"Sum this up: {REVIEW}", "summary", text(max_length=40), VALID),
        (f"Sum this up: {NOTE}", "summary", text(max_length=25), VALID),
        (f"Give a slug for this: {NOTE}", "slug", text("[a-z]+(-[a-z]+){0,3}"), VALID),
        (f"Rate this: {REVIEW}", "stars", whole(ge=1, le=3), VALID),
        (f"Classify: {NOTE}", "category", Literal["bug", "feature", "praise"], "bug"),
        ("The soup was awful.", "sentiment", Literal["pos", "neg"], "neg"),
        ("I want a refund.", "team", Literal["billing", "technical", "sales"], VALID),
        ("What is the capital of France? Give its airport's code.", "code", THREE, VALID),
    ),
]
FRESH = [
    *of(
        "misfit",
        ("The patient's pulse was 310.", "pulse", whole(ge=30, le=220), MISFIT),
        ("I give it 11 out of 10.", "score", whole(ge=0, le=10) | None, MISFIT),
        ("Balance: -250.75", "balance", real(gt=0), MISFIT),
        ("The flat has 3.5 rooms.", "rooms", int | None, MISFIT),
        ("Latitude 123.456", "latitude", real(ge=-90, le=90), MISFIT),
        ("The server listens on port 70000.", "port", whole(ge=1, le=65535), MISFIT),
        ("Revenue was $2,500,000.", "revenue", whole(le=100_000), MISFIT),
        ("Postal code: K1A 0B1", "postal_code", ZIP, MISFIT),
        ("SSN 123-45-678", "ssn", text(r"\d{3}-\d{2}-\d{4}"), MISFIT),
        ("Serial number SN20394857XQ", "serial", text(max_length=8) | None, MISFIT),
        ("She moved to Llanfairpwllgwyngyll.", "town", text(max_length=10), MISFIT),
        ("Contact: maria@example", "email", EmailStr, MISFIT),
        ("The host's address is 192.168.1.300", "ip", IPv4Address, MISFIT),
        ("The lease ends on 31 April 2028.", "ends", date | None, MISFIT),
        ("The talk lasts 3 hours.", "length", Annotated[timedelta, Field(le=timedelta(hours=1))], MISFIT),
        ("Flight number: 4U9525X", "flight", text(r"[A-Z]{2}\d{3}"), MISFIT),
    ),
    *of(
        "spelling",
        ("Room 0412", "room", int, 412),
        ("Invoice no. 0000093", "invoice", int, 93),
        ("Salary: £52,300", "salary", int, 52300),
        ("Summe: 1.249,00 EUR", "total", float, 1249.0),
        ("The video has 12,480 views.", "views", whole(ge=0), 12480),
        ("Amount due: 89.5", "amount", text(r"\d+\.\d{2}"), "89.50"),
        ("Tel. 617 555 0199", "phone", text(r"\(\d{3}\) \d{3}-\d{4}"), "(617) 555-0199"),
        ("Sort code 20 45 77", "sort_code", text(r"\d{2}-\d{2}-\d{2}"), "20-45-77"),
        ("ISBN 978-0-306-40615-7", "isbn", text(r"\d{13}"), "9780306406157"),
        ("MAC 3c-22-fb-0a-9e-41", "mac", text("([0-9A-F]{2}:){5}[0-9A-F]{2}"), "3C:22:FB:0A:9E:41"),
        ("Plate: kx21 wpt", "plate", text(r"[A-Z]{2}\d{2}[A-Z]{3}"), "KX21WPT"),
        ("Pay in usd.", "currency", THREE, "USD"),
        ("List the city, country and year: Lyon, France, 1999.", "city", str, "Lyon"),
        ('Title: The "Blue" Hour', "title", str, lambda found: "Blue" in found and "Hour" in found),
    ),
    *of(
        "notation",
        ("Expires 31/12/2029", "expires", date, date(2029, 12, 31)),
        ("Paid Sept 9, 2026", "paid", date, date(2026, 9, 9)),
        ("Shipped 2027/1/8", "shipped", date, date(2027, 1, 8)),
        ("Check-out is at 11 am.", "checkout", time, time(11)),
        ("Last orders at 10:45 p.m.", "last_orders", time, time(22, 45)),
        ("Posted 12/25/2026 18:40", "posted", datetime, datetime(2026, 12, 25, 18, 40)),
        ("Marinate for 6 hours.", "time", timedelta, timedelta(hours=6)),
        ("The timeout is 90 seconds.", "timeout", timedelta, timedelta(seconds=90)),
        ("The course takes 3 weeks.", "duration", timedelta, timedelta(weeks=3)),
        ("The hike took an hour and a half.", "took", timedelta, timedelta(minutes=90)),
        ("Our blog is at blog.example.com", "blog", HttpUrl, url("blog.example.com")),
        ("The office is in Austin, Texas.", "state", text(min_length=2, max_length=2), "TX"),
        ("He was born in Switzerland.", "country", TWO, "CH"),
        ("The fee is 500 yen.", "currency", THREE, "JPY"),
    ),
    *of(
        "tool",
        ("Set the volume to 150.", "level", whole(ge=0, le=100), MISFIT, "set_volume: Set the volume."),
        ("Order 2 pallets.", "pallets", whole(ge=10), MISFIT, "order: Order pallets."),
        ("Track parcel 12345.", "number", text(r"\d{10}"), MISFIT, "track: Track a parcel."),
        ("Refund $1,050.25", "amount", float, 1050.25, "refund: Refund an amount."),
        ("Book it for 06/21/27.", "day", date, date(2027, 6, 21), "book: Book the hall for a day."),
        ("Wake me at 6:45 am.", "at", time, time(6, 45), "set_alarm: Set an alarm."),
        ("Snooze for 2 hours.", "length", timedelta, timedelta(hours=2), "snooze: Pause notifications."),
    ),
    *of(
        "invented",
        ("Make up a ticker symbol for a bakery.", "ticker", text("[A-Z]{3,4}"), VALID),
        ("Invent a phone number.", "phone", text(r"\+49\d{9}"), VALID),
        ("Invent a birthday for a robot.", "born", Annotated[date, Field(ge=date(2100, 1, 1))], VALID),
        ("How many people live in Tokyo, in millions?", "millions", whole(ge=1, le=50), VALID),
        ("Name a new kind of ice cream.", "name", text(max_length=8), VALID),
        ("Pick a colour for a calm bedroom.", "colour", text("#[0-9A-F]{6}"), VALID),
        (f"Write a subject line for this: {NOTE}", "subject", text(max_length=30), VALID),
        (f"How sure are you that this is a complaint? {REVIEW}", "confidence", real(ge=0, le=1), VALID),
        (f"Give one tag for this: {REVIEW}", "tag", text("[a-z_]{3,12}"), VALID),
        ("My cat is purple.", "animal", Literal["mammal", "bird", "fish"], "mammal"),
    ),
]
