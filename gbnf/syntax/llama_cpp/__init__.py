"""Any tree in the form that stock llama.cpp takes: plain GBNF nodes and rule elements."""
