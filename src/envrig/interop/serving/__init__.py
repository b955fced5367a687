"""Episodes for agents that live elsewhere: over OpenEnv, over MCP, or behind Gymnasium's interface."""
