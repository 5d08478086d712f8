"""`python -m gbnf`."""

from gbnf.cli.main import main

main()
