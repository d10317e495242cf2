"""A proxy that gates any MCP server. See docs/mcp.md."""

from effectgate.extras import needing

with needing("mcp"):
    from effectgate_adapters.mcp.calls import Settings
    from effectgate_adapters.mcp.drafting import draft_policy
    from effectgate_adapters.mcp.http import serve_http
    from effectgate_adapters.mcp.stdio import serve_stdio
    from effectgate_adapters.mcp.upstream import Command, Url

__all__ = ["Command", "Settings", "Url", "draft_policy", "serve_http", "serve_stdio"]
