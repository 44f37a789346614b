"""`onceward-mcp`: tools for agents, and `wrap`, which guards the tools of another MCP server."""
