import pytest

from gbnf.values.provenance import is_prose, is_subject, is_taken, whole_words

SAID = (
    "Noor is nine and paid $1,200.50 of 1.5k for 3 x 250mg on February 30, 2027 at 2:30 pm. "
    "Call (415) 555-0132 in São Paulo within 45 minutes, or see example.net/about. 住所は東京都です。"
)


@pytest.mark.parametrize(
    "wanted",
    [
        *("9", "1200.5", "1500", "3", "003", "250", "NOOR", "sao-paulo", "東京", "4155550132"),
        *("+1 415 555 0132", "2027-02-30", "14:30:00", "PT45M", "https://example.net/about"),
    ],
)
def test_what_the_conversation_has_is_taken(wanted):
    assert is_taken(wanted, SAID)


@pytest.mark.parametrize(
    "wanted", ["", "5", "15", "200", "25", "Noo", "Paul", "2027-02-03", "14:45:00", "PT46M", "Noor paid", "-"]
)
def test_anything_else_is_invented(wanted):
    assert not is_taken(wanted, SAID)


def test_an_address_that_is_spelled_out_is_taken():
    assert is_taken("jo.banks@gmail", "Email: jo.banks at gmail")


def test_the_subject_of_a_request_to_invent_is_no_data():
    assert is_subject("BAKERY", "Make up a ticker symbol for a bakery.")
    assert is_subject("Machine learning", "Give 2 keywords for: Machine learning helps doctors.")
    assert not is_subject("Maximiliana", "Write a card for Maximiliana.")
    assert not is_subject("a113", "Suggest a time for room a113.")
    assert not is_subject("gardener", "She is a gardener, and likes to invent things.")


def test_prose_is_told_from_names_and_codes():
    prose = ["The parcel came late and was wet.", "Printer not working", "Das Paket kam zu spät an"]
    prose += ["荷物が遅れて届きました。", "Посылка пришла слишком поздно"]
    others = ["Ada Byron", "9400 1118 9922 3197", "12 rue de la Paix, Paris", "Ludwig van der Rohe", ""]
    others += ["Northern Kestrel Shipping Company Ltd", "東京都千代田区", "ada@example.net"]
    assert [text for text in prose + others if is_prose(text)] == prose


@pytest.mark.parametrize(
    ("text", "most", "start"),
    [
        ("It came late, and wet", 21, "It came late, and wet"),
        ("It came late, and wet", 16, "It came late"),
        ("It came late. Sad", 12, "It came late"),
        ("It came late. Sad", 14, "It came late."),
        ("It cost 1,200.50 euros", 13, "It cost"),
        ("It's well-known", 10, "It's"),
        ("Unbelievable", 5, ""),
        ("荷物が遅れて、届きました", 7, "荷物が遅れて"),
        ("น้ำดื่ม", 5, "น้ำ"),
    ],
)
def test_a_text_ends_after_a_whole_word(text, most, start):
    assert whole_words(text, most) == start
