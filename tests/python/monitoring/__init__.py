"""History, metrics and traces, as monitoring tools see them."""
