"""A scripted model that reads payments, and small PDFs."""

import json
import re

import pypdf
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from tests.support.chats import family
from tests.support.scripted import scripted_model, writes

PAYMENT = re.compile(r"(\w+) came\.\s+They paid (\d+)|(\w+) paid (\d+)")


def payments_in(text):
    return [{"who": m[1] or m[3], "sum": int(m[2] or m[4])} for m in PAYMENT.finditer(text)]


def reader(records_in=payments_in, **backend_options):
    """A model that answers with `records_in(chunk)`."""

    def reply(prompt):
        chunk = prompt.rpartition("user\n")[2].partition("<|im_end|>")[0]
        return json.dumps(records_in(chunk), ensure_ascii=False)

    vocabulary = family("plain")
    return scripted_model(vocabulary, writes(vocabulary, reply), **{"n_ctx": 4096, **backend_options})


def write_pdf(path, pages, password=None):
    def dictionary(**entries):
        values = (NameObject(value) if isinstance(value, str) else value for value in entries.values())
        return DictionaryObject(zip((NameObject(f"/{key}") for key in entries), values, strict=True))

    writer = pypdf.PdfWriter()
    for text in pages:
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        font = dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F=font))
        content.set_data(f"BT /F 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(path)
    return path
