"""The council: three trader styles, played by language models or by rules, and weighed into one signal.

`model_calls.py` builds each prompt, `llm/caller.py` calls a model within the budget, and `coordinator.py` turns the
replies into signals.
"""
