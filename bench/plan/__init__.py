"""Answers whether to self-host at all, and on what, from the comparison's own costs."""
