"""The doors that a long-lived process opens: webhooks, REST, the web page and MCP, and the worker behind them."""
