"""The tools that come with Clawbus, under OpenClaw's names. `tools/registry.py` lists them."""
