"""Lark grammars as syntax trees, with the meaning that lark's Earley parser gives them."""
