"""An admission kernel for the side effects of AI agents."""
