"""Calling language models, and accounting for every call. Every call goes through `caller.ModelCaller`."""
