"""The connection to the coordinator. It carries messages, and knows nothing of their content."""
