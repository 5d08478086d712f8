"""What can go wrong in a job."""

from gbnf.errors import Error


class JobError(Error):
    """The job cannot start or go on."""


class RowError(Error):
    """One row gives no prompt. It is reported, and the job goes on."""
