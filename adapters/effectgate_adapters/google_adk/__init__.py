"""Google's Agent Development Kit behind the gate. See docs/google-adk.md."""

from effectgate.extras import needing

with needing("google-adk"):
    from effectgate_adapters.google_adk.confirmations import answer, resume
    from effectgate_adapters.google_adk.runner import guard

__all__ = ["answer", "guard", "resume"]
