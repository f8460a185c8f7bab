"""The council: three trader styles, played by language models or by rules, and weighed into one signal.

`call_plan.py` says which calls a bar makes, and `briefing.py` and `llm/prompts/` what they are told. `model_calls.py`
and `trader_calls.py` build each prompt, `llm/caller.py` calls a model within the budget, `llm/replies.py` reads the
reply, and `coordinator.py` turns the replies into signals, through `vote.py`, `styles.py` and `gates/`.

tests/council/test_release_compatibility.py pins the requests byte for byte, because a changed prompt makes users pay
again for replies that they have cached. The name and docstring of a reply's class are sent too, as part of its schema.
"""
