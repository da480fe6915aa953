"""Translating whole files. A format has one module, whose `translate` turns its bytes into bytes."""
