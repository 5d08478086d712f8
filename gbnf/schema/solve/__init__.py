"""Brings terms into a normal form: for each kind of value, exactly the values that satisfy them."""
