"""Calls to chat, embedding and speech models. Start at `metered`, through which every call goes.

Below it, each package imports only those after it: `adapter` calls litellm, `requests` shapes what is sent,
`failures` explains what went wrong, `parsing` reads what came back, and `catalogue` knows providers and prices.
"""
