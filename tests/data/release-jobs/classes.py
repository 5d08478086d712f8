from datetime import time, timedelta
from enum import Enum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, computed_field

import gbnf


class Urgency(Enum):
    low = 1
    high = 2


class Ticket(BaseModel):
    word: gbnf.Quote = Field(serialization_alias="Word")
    urgency: Urgency
    took: timedelta
    at: time
    city: Annotated[Literal["rome"], AfterValidator(str.title)]

    @computed_field
    def is_urgent(self) -> bool:
        return self.urgency is Urgency.high
