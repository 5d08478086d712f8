"""A call's arguments in, a request out: messages, templates, tools and outputs."""
