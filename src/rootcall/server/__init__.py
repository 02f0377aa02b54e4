"""The server: webhooks, the REST API, the web page and MCP."""
