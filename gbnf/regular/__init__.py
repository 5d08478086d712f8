"""Character sets, regular expressions and finite automata."""
